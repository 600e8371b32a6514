// Each round of work makes a known number of calls of each kind. A comment names each call's line.
package main

type Shape interface{ Area(n int) int }
type Square struct{ side, spare int }
type Circle struct{ radius int }

var sink int

func (s Square) Area(n int) int  { return s.side * n }
func (c *Circle) Area(n int) int { return 3 * c.radius * n }

func leaf(n int) int { return n*n ^ sink }

func nested(n int) int {
	return leaf(n) + 1 // nested
}

func looping(n int) int {
	for i := 0; i < 7; i++ {
		sink += n ^ i
	}
	return sink
}

// Over the budget for inlining, unless its call is hot.
func large(n int) int {
	n = n*3 + sink>>1 ^ n<<2 + sink>>3 ^ n<<4 + sink>>5 ^ n<<6 + sink>>7
	n = n*5 + sink>>2 ^ n<<3 + sink>>4 ^ n<<5 + sink>>6 ^ n<<7 + sink>>8
	return n*7 + sink>>3 ^ n<<4 + sink>>5 ^ n<<6 + sink>>7 ^ n<<8 + sink>>9
}

//go:noinline
func twice[T int | uint](n T) T { return n + n }

//go:noinline
func down(n int) int { if n == 0 { return 0 }; return down(n-1) + 1 } // recursion

//go:noinline
func work(round int, shapes []Shape, value func(int) int) {
	sink += large(round) // direct
	for _, shape := range shapes {
		sink += shape.Area(round) // interface
	}
	if round&1 == 0 {
		sink += nested(round) // inlined
	}
	sink += looping(round) // loop
	sink += twice(round)   // generic
	sink += value(round)   // value
	sink += down(2)        // down
}

func main() {
	shapes := []Shape{Square{1, 0}, Square{2, 0}, &Circle{3}, Square{4, 0}}
	circle := &Circle{5}
	for round := 0; round < 10_000_000; round++ {
		work(round, shapes, circle.Area) // round
	}
}
