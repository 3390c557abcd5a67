//! A few hashed records of an input. A file that has been edited starts differently, and still holds these.

use foldhash::HashSet;
use twox_hash::XxHash3_64;

const SAMPLES: usize = 8;
/// One key gives at most so many samples, so that a file keeps most of them when all lines of a key are taken
/// out.
const SAMPLES_OF_A_KEY: usize = 2;
const HASHED_BYTES: usize = 1024;

/// Takes samples of an input's records, and looks out for those of other inputs.
#[derive(Default)]
pub struct Sampler<'a> {
    pub samples: Vec<u64>,
    /// How many records have passed, and after how many the next sample is due.
    passed: u64,
    due: u64,
    watched: Option<&'a dyn Fn(u64) -> bool>,
    /// The watched samples that the input holds.
    pub found: HashSet<u64>,
}

impl<'a> Sampler<'a> {
    /// Goes on from the samples of the records that were read before.
    pub fn new(samples: Vec<u64>, passed: u64, watched: Option<&'a dyn Fn(u64) -> bool>) -> Self {
        Self { samples, passed, due: passed, watched, found: HashSet::default() }
    }

    #[inline(always)]
    pub fn offer(&mut self, key: &[u8], value: &[u8]) {
        if self.passed >= self.due || self.watched.is_some() {
            self.examine(key, value);
        }
        self.passed += 1;
    }

    fn examine(&mut self, key: &[u8], value: &[u8]) {
        let key = XxHash3_64::oneshot(key);
        let record = XxHash3_64::oneshot_with_seed(key, &value[..value.len().min(HASHED_BYTES)]);
        let sample = (key & 0x7f) << 35 | record >> 29;
        if self.watched.is_some_and(|is_watched| is_watched(sample)) {
            self.found.insert(sample);
        }
        if self.passed < self.due {
            return;
        }
        // The steps grow, which spreads the samples over a file of any length.
        self.due = self.passed + self.passed / 4 + 1;
        if !self.samples.contains(&sample) {
            let mut of_key = (0..self.samples.len()).filter(|&at| self.samples[at] >> 35 == sample >> 35);
            let (oldest, is_crowded) = (of_key.next(), of_key.count() + 1 >= SAMPLES_OF_A_KEY);
            if let Some(at) = oldest.filter(|_| is_crowded).or((self.samples.len() >= SAMPLES).then_some(0)) {
                self.samples.remove(at);
            }
            self.samples.push(sample);
        }
    }
}
