// A branch with a hot and a cold side, for rustc's sample profiles. The argument counts rounds.
use std::hint::black_box;

#[inline(never)]
#[no_mangle]
pub fn usual(value: u64) -> u64 {
    black_box(value) + 1
}

#[inline(never)]
#[no_mangle]
pub fn rare(value: u64) -> u64 {
    black_box(value) * 3
}

#[inline(never)]
fn choose(value: u64) -> u64 {
    if value % 20 != 0 {
        usual(value) ^ 5
    } else {
        rare(value) + 9
    }
}

fn main() {
    let rounds: u64 = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(0);
    println!("{}", (0..rounds).map(choose).fold(0, u64::wrapping_add));
}
