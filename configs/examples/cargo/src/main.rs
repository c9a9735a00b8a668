//! Stands for your program. It finds the longest Collatz chain, and remembers lengths in a hash map.

use std::collections::HashMap;

fn chain_length(start: u64, known: &mut HashMap<u64, u32>) -> u32 {
    let mut value = start;
    let mut steps = 0;
    while !known.contains_key(&value) {
        value = if value % 2 == 0 { value / 2 } else { 3 * value + 1 };
        steps += 1;
    }
    let length = steps + known[&value];
    known.insert(start, length);
    length
}

fn main() {
    let mut known = HashMap::from([(1, 1)]);
    let longest = (1..100_000).max_by_key(|&start| chain_length(start, &mut known));
    println!("longest chain: {}", longest.unwrap());
}
