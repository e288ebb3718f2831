//! Property tests of the parsers in every layer.
//!
//! The seed is fixed, so that a run is repeatable. To search with other inputs:
//! `PROPTEST_RNG_SEED=$RANDOM PROPTEST_CASES=20000 cargo test --lib parser_properties`.

mod formats;
mod masking;
mod node_csv;
mod yaml_files;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

fn create_config() -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

/// Any string, with a bias towards those that YAML reads as another type or as syntax.
fn generate_ambiguous_text() -> impl Strategy<Value = String> {
    prop_oneof![
        any::<String>(),
        "[-0-9a-fnoyYxe_.:+~ ]{0,8}",
        "[ \t\r\n#'\"\\\\:|>&*!%@`{}\\[\\],?a\u{85}\u{2028}\u{feff}\0-]{0,12}",
    ]
}

/// One of `samples`, with up to three ranges replaced.
fn generate_mutation<T: ToString>(samples: &[T]) -> impl Strategy<Value = String> + use<T> {
    let replacement =
        prop_oneof![generate_ambiguous_text(), "[0-9]{0,22}", "[-/:@.,=x\\[\\]\"é\n]{0,2}"];
    let edits = prop::collection::vec((any::<Index>(), 0..6_usize, replacement), 0..4);
    let samples: Vec<_> = samples.iter().map(T::to_string).collect();
    (select(samples), edits).prop_map(|(mut text, edits)| {
        for (position, length, replacement) in edits {
            let start = text.floor_char_boundary(position.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + length), &replacement);
        }
        text
    })
}
