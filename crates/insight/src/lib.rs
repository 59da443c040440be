//! What a query moved and held: profile, advice and web pages.
