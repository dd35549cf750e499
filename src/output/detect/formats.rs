//! A token format: keywords for the prefilter, a pattern for what follows them, and samples.

use super::pattern::{Pattern, Walker};
use crate::output::shape;
use crate::output::text::{Read, Seen, Text};

/// Every format has this many token bytes from its keyword on, which `npm_config` has not. So
/// ordinary text seldom makes a pattern compile.
const SHORTEST_TOKEN: usize = 20;

pub(in crate::output) struct Format {
    pub(in crate::output) kind: &'static str,
    pub(in crate::output) keywords: &'static [&'static str],
    pub(in crate::output) pattern: &'static str,
    keyword_is: Keyword,
    must_look_random: bool,
    /// What follows a keyword in a real token; `tests::generate` fills in `{a36}` and its kin.
    #[cfg(test)]
    pub(in crate::output) sample: &'static str,
    /// Text that resembles the format and must be left alone.
    #[cfg(test)]
    pub(in crate::output) look_alike: &'static str,
}

enum Keyword {
    /// The token's first characters, at the start of a word.
    Prefix,
    /// The start of the secret part, after an identifier made of such bytes.
    Infix(fn(&u8) -> bool),
    /// Public text before the secret, which stays.
    Context,
}

#[cfg_attr(not(test), allow(unused_variables))]
pub(super) const fn format(
    kind: &'static str,
    keywords: &'static [&'static str],
    pattern: &'static str,
    sample: &'static str,
    look_alike: &'static str,
) -> Format {
    Format {
        kind,
        keywords,
        pattern,
        keyword_is: Keyword::Prefix,
        must_look_random: false,
        #[cfg(test)]
        sample,
        #[cfg(test)]
        look_alike,
    }
}

impl Format {
    pub(super) const fn after(self, identifier: fn(&u8) -> bool) -> Self {
        Self { keyword_is: Keyword::Infix(identifier), ..self }
    }

    #[cfg(test)]
    pub(in crate::output) fn is_infix(&self) -> bool {
        matches!(self.keyword_is, Keyword::Infix(_))
    }

    pub(super) const fn after_keyword(self) -> Self {
        Self { keyword_is: Keyword::Context, ..self }
    }

    /// For a pattern that a long identifier could match.
    pub(super) const fn random(self) -> Self {
        Self { must_look_random: true, ..self }
    }

    pub(in crate::output) fn look(
        &self,
        text: Text,
        at: usize,
        pattern: &Pattern,
        walker: &mut Walker,
    ) -> Read<Seen> {
        let is_placed = match self.keyword_is {
            Keyword::Prefix => text.starts_word(at),
            Keyword::Infix(is_identifier) => {
                text.before(at).last_chunk::<3>().is_some_and(|end| end.iter().all(is_identifier))
            }
            Keyword::Context => true,
        };
        if !is_placed {
            return Ok(Seen::Nothing);
        }
        let text = if matches!(self.keyword_is, Keyword::Context) { text } else { text.holding(at) };
        for keyword in self.keywords {
            if text.has(at, keyword.as_bytes())? {
                return self.read_token(text, at, at + keyword.len(), pattern, walker);
            }
        }
        Ok(Seen::Nothing)
    }

    fn read_token(
        &self,
        text: Text,
        at: usize,
        body: usize,
        pattern: &Pattern,
        walker: &mut Walker,
    ) -> Read<Seen> {
        let start = if matches!(self.keyword_is, Keyword::Context) { body } else { at };
        let text = text.holding(start);
        let is_token_byte = |byte| shape::is_token_byte(byte) || matches!(byte, b':' | b'%' | b'$' | b'@');
        if text.run(start, SHORTEST_TOKEN, is_token_byte)? < start + SHORTEST_TOKEN {
            return Ok(Seen::Nothing);
        }
        let Some(end) = pattern.longest(text, body, walker)? else {
            return Ok(Seen::Nothing);
        };
        let body = &text.bytes[body..end];
        // A fixed length that runs on is part of something else, such as base64.
        let runs_on = body.len() < 256 && text.is(end, |byte| byte.is_ascii_alphanumeric())?;
        let is_blanked =
            body.last_chunk::<12>().is_some_and(|end| end.iter().all(|byte| b"xX0".contains(byte)));
        let is_token = !runs_on && !is_blanked && (!self.must_look_random || shape::is_generated(body));
        Ok(Seen::judged(start..end, is_token))
    }
}
