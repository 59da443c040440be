//! The tokens with which sessions see their own queries in the web UI, and no others.

use std::sync::{Arc, OnceLock, Weak};

use keyfold_insight::Owner;
use parking_lot::Mutex;

use crate::Token;

/// Gives the web UI's address with a token in it.
type Link = Box<dyn Fn(&Token) -> String + Send + Sync>;

/// A token lasts as long as its session, or any of that session's queries in the history.
#[derive(Default)]
pub struct Viewers {
    link: OnceLock<Link>,
    tokens: Mutex<Vec<(Token, Weak<Owner>)>>,
}

impl Viewers {
    /// Until this is called there is no web UI, and no session has a link.
    pub fn link_with(&self, link: impl Fn(&Token) -> String + Send + Sync + 'static) {
        self.link.get_or_init(|| Box::new(link));
    }

    pub fn owner_of(&self, given: &[u8]) -> Option<Arc<Owner>> {
        let tokens = self.tokens.lock();
        let (_, owner) = tokens.iter().find(|(token, _)| token.is(given))?;
        owner.upgrade()
    }

    /// The same each time.
    pub(crate) fn link(&self, owner: &Arc<Owner>) -> Option<String> {
        let (link, owner) = (self.link.get()?, Arc::downgrade(owner));
        let mut tokens = self.tokens.lock();
        tokens.retain(|(_, known)| known.strong_count() > 0);
        if let Some((token, _)) = tokens.iter().find(|(_, known)| known.ptr_eq(&owner)) {
            return Some(link(token));
        }
        let token = Token::random();
        tokens.push((token.clone(), owner));
        Some(link(&token))
    }
}
