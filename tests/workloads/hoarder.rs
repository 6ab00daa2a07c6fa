// Keeps 1,000 bytes for each 9,000 that it gives back, 100 times.
use std::sync::atomic::{AtomicUsize, Ordering};

static SEEN: AtomicUsize = AtomicUsize::new(0);

#[inline(never)]
fn leaky() {
    let block = Vec::<u8>::with_capacity(1000).leak();
    SEEN.fetch_add(block.as_ptr() as usize, Ordering::SeqCst);
}

#[inline(never)]
fn tidy() {
    let block = vec![0u8; 9000];
    SEEN.fetch_add(block.as_ptr() as usize, Ordering::SeqCst);
}

fn main() {
    for _ in 0..100 {
        leaky();
        tidy();
    }
}
