// Hash maps, trees, trait objects, formatting and unwinding, until it is ended.
use std::collections::{BTreeMap, HashMap};
use std::panic;

trait Score {
    fn score(&self, word: &str) -> f64;
}

struct Length;
struct Letter(char);

impl Score for Length {
    fn score(&self, word: &str) -> f64 {
        (word.len() as f64).sqrt()
    }
}

impl Score for Letter {
    fn score(&self, word: &str) -> f64 {
        word.matches(self.0).count() as f64
    }
}

fn main() {
    let scores: Vec<Box<dyn Score>> = vec![Box::new(Length), Box::new(Letter('7'))];
    let mut seed = 1u128;
    loop {
        let mut counts: HashMap<String, u32> = HashMap::new();
        for _ in 0..2000 {
            seed = (seed * 6364136223846793005 + 1) % 18446744073709551557;
            *counts.entry(format!("wörd-{}", seed % 900)).or_default() += 1;
        }
        let mut ranked = BTreeMap::new();
        for (word, count) in &counts {
            let total: f64 = scores.iter().map(|each| each.score(word)).sum();
            ranked.insert(format!("{:.3} {}", total * f64::from(*count), word.to_uppercase()), count);
        }
        let unwound = panic::catch_unwind(|| panic::resume_unwind(Box::new(ranked.len())));
        println!("{:?} {}", ranked.keys().next(), unwound.is_err());
    }
}
