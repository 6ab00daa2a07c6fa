// climber starts goroutines one after another, each of which outgrows its stack several times.
package main

import "sync"

//go:noinline
func climb(steps int, rope *[64]int) int {
	var own [64]int
	if steps == 0 {
		return rope[0]
	}
	own[steps%64] = rope[1]
	return climb(steps-1, &own) + own[2]
}

func main() {
	var done sync.WaitGroup
	for i := 0; i < 1500; i++ {
		done.Add(1)
		go func() {
			climb(700, new([64]int))
			done.Done()
		}()
		done.Wait()
	}
}
