//! Walks the tree and says what the command would do.

use crate::profile::Site;
use crate::syntax::Script;

/// Something that a command does.
pub(crate) enum Effect {
    Opaque([usize; 2]),
}

/// `arguments` are `$0`, `$1` and so on.
pub(crate) fn effects(script: &Script, _site: &Site, _arguments: &[String]) -> Vec<Effect> {
    vec![Effect::Opaque([0, script.length])]
}
