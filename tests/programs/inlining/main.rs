// The symbolizer's test program in Rust: methods, a closure and inlined iterators.

enum Step {
    Add(u32),
    Mix,
}

#[inline(always)]
fn scramble(x: u32) -> u32 {
    x.wrapping_mul(2654435761) ^ (x >> 7)
}

impl Step {
    #[inline(never)]
    fn apply(&self, x: u32) -> u32 {
        match self {
            Step::Add(y) => scramble(x).wrapping_add(scramble(*y)),
            Step::Mix => scramble(x),
        }
    }
}

fn main() {
    let rounds = 100 * std::env::args().count() as u32;
    let sum = (0..rounds)
        .map(|i| if i % 3 == 0 { Step::Mix } else { Step::Add(i) })
        .fold(0, |sum, step| step.apply(sum));
    println!("{sum}");
}
