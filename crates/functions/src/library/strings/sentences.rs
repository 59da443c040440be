//! `sentences`: text cut where Java's `BreakIterator` cuts it, which is not where Unicode does.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, StringViewArray};
use keyfold_types::{DataType, Error, Result};
use regex::Regex;

use crate::binding::Omitted::Word;
use crate::binding::Param::Text;
use crate::kernel::{Args, make_lists};
use crate::registry::{Function, function};

pub(crate) const FUNCTIONS: &[Function] = &[function(
    "sentences",
    "An array of words for each sentence. Thai, which needs a dictionary, is refused.",
)
.takes(&[Text, Text, Text])
.defaults(&[Word(""), Word("")])
.strict_in(1)
.nullable()
.binds(|c| c.finish(DataType::array(words_type(), false)))
.runs(sentences)];

/// The end of a sentence. Where the next one's start is needed to tell, that is the only group.
static END: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let (space, close) = (r"\t\r\f\n\u2028\p{Zs}", r#"\p{Pe}\p{Pf}"'"#);
    let (mark, period) = ("!?。！？", ".．");
    let opener = format!(r#"[[^\p{{L}}\p{{N}}{space}{close}{mark}{period}\u2029,]"']"#);
    let next = format!(r"[{space}]+([\p{{L}}--\p{{Ll}}])|[{space}]*({opener}+\p{{L}})");
    let marked = format!(r"[{mark}][{mark}{period}{close}]*[{space}]*\u2029?");
    let stopped = format!("[{period}][{period}{close}]*(?:{next})");
    Regex::new(&format!(r"\u2029|[।॥][{space}]*|{marked}|{stopped}"))
});

/// A run of words and numbers, with the signs that they may hold. Each script of Japanese has runs
/// of its own.
static WORD: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let (han, hiragana, katakana) = (r"\p{Han}", r"\p{Hiragana}ー", r"\p{Katakana}ー");
    let letter =
        format!(r"(?:[[\p{{L}}\p{{Mc}}]--[{han}{hiragana}{katakana}]][\p{{Mn}}\p{{Me}}]*)");
    let word = format!(r#"(?:{letter}+(?:[\p{{Pd}}\p{{Pc}}\u00ad‧"'.]{letter}+)*[।॥]?)"#);
    let number = r#"(?:\p{N}+(?:["',٫.]\p{N}+)*)"#;
    let rest = format!("(?:{number}{word})*(?:{number}[%&¢٪‰‱]?)?");
    Regex::new(&format!(
        r"[\p{{Sc}}#.--¢]{rest}|[{han}]+|[{hiragana}]+|[{katakana}]+|{word}?{rest}"
    ))
});

fn words_type() -> DataType {
    DataType::array(DataType::String, false)
}

fn sentences(a: &Args) -> Result<ArrayRef> {
    let [end, word] = [&*END, &*WORD].map(|rule| rule.as_ref().map_err(Error::internal));
    let (end, word, texts, languages) = (end?, word?, a.texts(0), a.texts(1));
    let mut words = Vec::new();
    let rows = a.gather(&mut |row, ends| {
        if languages
            .get(row)
            .is_some_and(|code| code.eq_ignore_ascii_case("th"))
        {
            return Err(Error::unsupported("`sentences` in Thai"));
        }
        let mut rest = texts.at(row);
        while !rest.is_empty() {
            let length = end.captures(rest).map_or(rest.len(), |found| {
                let next = found.iter().skip(1).flatten().next();
                next.map_or(found.get_match().end(), |next| next.start())
            });
            let found = word.find_iter(&rest[..length]).map(|found| found.as_str());
            words.extend(found.filter(|word| word.starts_with(char::is_alphanumeric)));
            ends.push(words.len());
            rest = &rest[length..];
        }
        Ok(Some(()))
    })?;
    let words = Arc::new(StringViewArray::from(words));
    let sentences = make_lists(&words_type().to_arrow(), &rows.items, words, None)?;
    make_lists(a.arrow_result, &rows.ends, sentences, rows.nulls)
}
