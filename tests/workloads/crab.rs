//! crab SECONDS: burns in a method, on a second thread.
use std::time::{Duration, Instant};

mod kitchen {
    pub struct Oven;

    impl Oven {
        #[inline(never)]
        pub fn bake(&self, mut dough: u64) -> u64 {
            for _ in 0..100_000 {
                dough = (dough ^ (dough >> 7)).wrapping_mul(6364136223846793005);
            }
            dough
        }
    }
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let until = Instant::now() + Duration::from_secs_f64(seconds);
    let baker = std::thread::spawn(move || {
        let mut dough = 1;
        while Instant::now() < until {
            dough = kitchen::Oven.bake(dough);
        }
        dough
    });
    std::process::exit((baker.join().unwrap() == 0) as i32);
}
