// Calls visit 400 times from goroutines whose stacks grow, and so move, inside that call.
package main

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

//go:noinline
func descend(depth int) int {
	var ballast [256]int
	ballast[depth%256] = depth
	if depth == 0 {
		time.Sleep(time.Millisecond)
		return 0
	}
	return descend(depth-1) + ballast[depth%256]
}

//go:noinline
func visit(size int) int {
	var ballast [1024]int
	ballast[size] = descend(40)
	return ballast[size]
}

func main() {
	var group sync.WaitGroup
	var took int64
	for i := 0; i < 100; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			began := time.Now()
			for round := 0; round < 4; round++ {
				visit(5)
			}
			atomic.AddInt64(&took, time.Since(began).Microseconds())
		}()
	}
	group.Wait()
	fmt.Fprintln(os.Stderr, "took", took)
}
