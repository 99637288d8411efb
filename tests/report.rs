//! `report`, as users run it.
