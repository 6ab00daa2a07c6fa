/* Tour's native method, which calls back into Java. */
#include <jni.h>

__attribute__((noinline)) static void call_back(JNIEnv *env, jclass class)
{
	(*env)->CallStaticVoidMethod(env, class,
				     (*env)->GetStaticMethodID(env, class, "light", "()V"));
	__asm__ volatile(""); /* no tail call */
}

JNIEXPORT void JNICALL Java_Tour_bridge(JNIEnv *env, jclass class)
{
	call_back(env, class);
	__asm__ volatile("");
}
