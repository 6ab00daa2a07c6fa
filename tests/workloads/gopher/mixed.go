//go:build cgo

package main

// __attribute__((noinline)) void spin_in_c(void) { for (volatile int i = 0; i < 100000; i++); }
import "C"

//go:noinline
func foreign() {
	C.spin_in_c()
}
