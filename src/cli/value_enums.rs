//! Command-line values of types that are defined below this layer.

use clap::ValueEnum;
use clap::builder::PossibleValue;

use crate::model::release::Architecture;

impl ValueEnum for Architecture {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.go_name()).alias(self.linux_name()))
    }
}
