//! Runs keyfold's plans on Ballista.
