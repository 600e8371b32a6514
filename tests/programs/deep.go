// Spends its time in a function without a frame, on a stack that has had to grow.
package main

var sink uint

//go:noinline
func spin() {
	for i := 0; i < 1000000; i++ {
		sink = sink*3 + 1
	}
}

//go:noinline
func descend(depth int) byte {
	var room [256]byte
	room[sink%256] = 1
	if depth == 0 {
		spin()
		return 0
	}
	return descend(depth-1) + room[sink%256]
}

func main() {
	for i := 0; i < 400; i++ {
		descend(40)
	}
}
