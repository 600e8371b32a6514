// Five stages that run equally often between system calls, as in stages.c.
package main

import "syscall"

var sink uint64

func mix(state uint64) uint64 {
	for i := 0; i < 300; i++ {
		state = state*6364136223846793005 + 1
	}
	return state
}

//go:noinline
func stage_1() { sink = mix(sink) }

//go:noinline
func stage_2() { sink = mix(sink) }

//go:noinline
func stage_3() { sink = mix(sink) }

//go:noinline
func stage_4() { sink = mix(sink) }

//go:noinline
func stage_5() { sink = mix(sink) }

func main() {
	for round := 0; round < 150000; round++ {
		stage_1()
		stage_2()
		stage_3()
		stage_4()
		stage_5()
		syscall.Getppid()
	}
}
