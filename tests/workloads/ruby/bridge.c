/*
 * An extension whose Bridge.cross calls its block, and whose Bridge.relay calls Bridge.cross. It
 * needs none of Ruby's headers.
 */
unsigned long rb_define_module(const char *name);
void rb_define_singleton_method(unsigned long object, const char *name,
				unsigned long (*function)(unsigned long), int arguments);
unsigned long rb_yield(unsigned long value);
unsigned long rb_intern(const char *name);
unsigned long rb_funcall_passing_block(unsigned long object, unsigned long method, int count, const unsigned long *arguments);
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

static unsigned long relay(unsigned long self)
{
	result = rb_funcall_passing_block(self, rb_intern("cross"), 0, 0);
	return self;
}

void Init_bridge(void)
{
	rb_define_singleton_method(rb_define_module("Bridge"), "relay", relay, 0);
	rb_define_singleton_method(rb_define_module("Bridge"), "cross", cross, 0);
}
