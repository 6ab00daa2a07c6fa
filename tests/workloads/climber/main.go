// climber starts goroutines one after another, each of which outgrows its stack several times.
// With an argument, it has one goroutine preempted again and again instead.
package main

import (
	"os"
	"runtime"
	"sync"
	"syscall"
)

//go:noinline
func climb(steps int, rope *[64]int) int {
	var own [64]int
	if steps == 0 {
		return rope[0]
	}
	own[steps%64] = rope[1]
	return climb(steps-1, &own) + own[2]
}

func climbOnce() {
	var done sync.WaitGroup
	done.Add(1)
	go func() {
		climb(700, new([64]int))
		done.Done()
	}()
	done.Wait()
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()) / 1e9
}

func main() {
	step := climbOnce
	if len(os.Args) > 1 {
		go func() {
			for rope := new([64]int); ; {
				climb(1, rope)
			}
		}()
		// It stops the world.
		step = func() { runtime.ReadMemStats(new(runtime.MemStats)) }
	}
	for cpuSeconds() < 1 {
		step()
	}
}
