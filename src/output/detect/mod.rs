//! Detectors that recognise sensitive text by its form. Each answers for one position, and reads ahead
//! through `Text`.

pub(super) mod assignment;
pub(super) mod custom;
pub(super) mod formats;
pub(super) mod http;
pub(super) mod pattern;
pub(super) mod personal;
pub(super) mod private_key;
pub(super) mod providers;
