/* An add-on whose cross(f) calls f. Node-API is stable, so these few declarations do for any Node. */
#include <stddef.h>

typedef void *callback(void *env, void *info);

int napi_get_cb_info(void *env, void *info, size_t *count, void **arguments, void **self,
		     void **data);
int napi_call_function(void *env, void *self, void *function, size_t count, void **arguments,
		       void **result);
int napi_create_function(void *env, const char *name, size_t len, callback *call, void *data,
			 void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
void *napi_register_module_v1(void *env, void *exports);

static __attribute__((noinline)) void *call_back(void *env, void *self, void *function)
{
	void *result;

	return napi_call_function(env, self, function, 0, NULL, &result) ? NULL : result;
}

static void *cross(void *env, void *info)
{
	void *function, *self;
	size_t count = 1;

	if (napi_get_cb_info(env, info, &count, &function, &self, NULL))
		return NULL;
	return call_back(env, self, function) ? self : NULL;
}

void *napi_register_module_v1(void *env, void *exports)
{
	void *function;

	if (napi_create_function(env, "cross", 5, cross, NULL, &function) ||
	    napi_set_named_property(env, exports, "cross", function))
		return NULL;
	return exports;
}
