// The mangled name of a trait's method has dots in it.
use std::hint::black_box;

struct Counter(u32);

impl Iterator for Counter {
    type Item = u32;

    #[inline(never)]
    fn next(&mut self) -> Option<u32> {
        self.0 = self.0.checked_sub(1)?;
        Some(self.0)
    }
}

fn main() {
    for number in Counter(black_box(300)) {
        black_box(number);
    }
}
