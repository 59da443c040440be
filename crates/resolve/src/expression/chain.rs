//! A long chain of `AND`s or of `OR`s, as a loop builds it, is bound as one list of terms.

use keyfold_functions::Typed;
use keyfold_syntax::{Call, Expr};
use keyfold_types::Result;

use super::Site;
use crate::resolver::Resolver;

/// Up to this many terms are bound pair by pair, which guards each with all those before it.
const SHORT: usize = 16;

/// The chain as Spark spells it, from left to right.
enum Piece<'a> {
    Term(&'a Expr),
    Text(&'static str),
}

impl Resolver<'_> {
    /// `None` unless `call`, which is to the function `name`, heads a long chain.
    pub(super) fn chain(
        &mut self,
        site: &mut Site,
        name: &str,
        call: &Call,
    ) -> Result<Option<Typed>> {
        let (word, [left, right]) = match (name, &*call.arguments) {
            ("and", [left, right]) => (" AND ", [left, right]),
            ("or", [left, right]) => (" OR ", [left, right]),
            _ => return Ok(None),
        };
        let pair = |left, right| {
            use Piece::{Term, Text};
            [Text(")"), Term(right), Text(word), Term(left), Text("(")]
        };
        let (mut pending, mut pieces) = (Vec::from(pair(left, right)), Vec::new());
        while let Some(piece) = pending.pop() {
            match piece {
                Piece::Term(Expr::Call(link)) if link.name == name && link.arguments.len() == 2 => {
                    pending.extend(pair(&link.arguments[0], &link.arguments[1]));
                }
                piece => pieces.push(piece),
            }
        }
        let is_term = |piece: &&Piece| matches!(piece, Piece::Term(_));
        if pieces.iter().filter(is_term).count() <= SHORT {
            return Ok(None);
        }
        let (mut terms, mut spelling) = (Vec::new(), String::new());
        for piece in pieces {
            match piece {
                Piece::Text(text) => spelling += text,
                Piece::Term(term) => {
                    let term = self.part(site, term)?;
                    spelling += &term.name;
                    terms.push(term);
                }
            }
        }
        let all = keyfold_functions::connect_all(name, terms, &self.semantics)?;
        Ok(Some(all.named(spelling)))
    }
}
