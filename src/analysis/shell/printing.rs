//! Works out what `echo` and `printf` print.

use crate::analysis::value::{Taint, Text, UNKNOWN};
use crate::analysis::walker::Walker;
use crate::syntax::unescape;
use crate::syntax::unescape_for_echo;

impl Walker<'_> {
    pub(super) fn echo(&mut self, arguments: &[Text]) {
        let is_option = |word: &&Text| {
            word.len() > 1 && word.starts_with('-') && word[1..].bytes().all(|b| b"neE".contains(&b))
        };
        let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
        let has = |letter| options.iter().any(|option| option.contains(letter));
        let mut line = Text::join(words, " ");
        if has('e') {
            line.text = unescape_for_echo(&line).replace('\0', "\n");
        }
        line.text.push_str(if has('n') { "" } else { "\n" });
        self.print(line);
    }

    pub(super) fn printf(&mut self, arguments: &[Text]) {
        let (variable, rest) = match arguments {
            [option, name, rest @ ..] if option.as_str() == "-v" => (Some(name), rest),
            _ => (None, arguments),
        };
        let [format, values @ ..] = rest.strip_prefix(&["--".into()]).unwrap_or(rest) else { return };
        if !self.charge(format.len().saturating_mul(values.len() + 1)) {
            return;
        }
        let output = Text::new(formatted(format, values).replace('\0', "\n"), Taint::of(rest));
        match variable {
            Some(name) => {
                self.subscripts_in(name);
                self.assign(name, &output.into());
            }
            None => self.print(output),
        }
    }
}

fn formatted(format: &str, values: &[Text]) -> String {
    let (mut output, mut values) = (String::new(), values.iter().map(Text::as_str));
    loop {
        let (mut rest, left) = (format, values.len());
        while let Some((literal, after)) = rest.split_once('%') {
            output.push_str(&unescape(literal));
            let conversion =
                after.trim_start_matches(|character: char| "-+ #0123456789.*".contains(character));
            let is_cut = after[..after.len() - conversion.len()].contains(['.', '*']);
            let mut characters = conversion.chars();
            match characters.next() {
                Some('%') => output.push('%'),
                Some('s' | 'd' | 'i') if !is_cut => output.push_str(values.next().unwrap_or_default()),
                Some('b') => output.push_str(&unescape_for_echo(values.next().unwrap_or_default())),
                Some('q') => output.push_str(&shell_words::quote(values.next().unwrap_or_default())),
                _ => {
                    values.next();
                    output.push_str(UNKNOWN);
                }
            }
            rest = characters.as_str();
        }
        output.push_str(&unescape(rest));
        if values.len() == 0 || values.len() == left {
            return output;
        }
    }
}
