/* An extension whose Bridge.cross calls its block. It needs none of Ruby's headers. */
unsigned long rb_define_module(const char *name);
void rb_define_singleton_method(unsigned long object, const char *name,
				unsigned long (*function)(unsigned long), int arguments);
unsigned long rb_yield(unsigned long value);
void Init_bridge(void);

static volatile unsigned long result;

static __attribute__((noinline)) void call_back(unsigned long value)
{
	result = rb_yield(value);
}

static unsigned long cross(unsigned long self)
{
	call_back(self);
	return self;
}

void Init_bridge(void)
{
	rb_define_singleton_method(rb_define_module("Bridge"), "cross", cross, 0);
}
