//! What `--overwrite` may delete: visible Parquet files and their markers, that really lie inside the output.

use crate::{
    error::{Error, Result},
    object::{
        backend::{Found, Links, is_hidden},
        location::Location,
    },
    table::{lakehouse::Lakehouse, listing::PROMOTING},
};

pub(super) const SUCCESS: &str = "_SUCCESS";
pub(super) const MANIFEST: &str = "_manifest.json";

/// Parquet, and the markers and checksums that we and other writers of Parquet folders leave.
pub(super) fn is_output(name: &str) -> bool {
    let summed = name.strip_suffix(".crc").map(|name| name.strip_prefix('.').unwrap_or(name));
    let name = summed.unwrap_or(name);
    (name.ends_with(".parquet") && !is_hidden(name))
        || [SUCCESS, MANIFEST, PROMOTING, "_metadata", "_common_metadata"].contains(&name)
        || (name.starts_with(".levelset-") && name.ends_with(".tmp"))
}

/// The files that new output in this folder would replace. It fails if anything else is in the way.
pub(super) fn old_files(folder: &Location) -> Result<Vec<Location>> {
    let (mut old, mut obstacle) = (Vec::new(), None);
    folder.walk("", Links::Leave, &mut |found| {
        if let Some(table) = Lakehouse::shown_by(&found) {
            return Err(in_table(&table));
        }
        let (location, name) = (found.location(), found.location().name());
        let why = match &found {
            Found::File(_) | Found::Link(_) if is_output(&name) => {
                old.push(location.clone());
                return Ok(());
            }
            // Hidden and empty files of others, such as .gitkeep, are neither in the way nor ours to remove.
            _ if is_hidden(&name) || name.starts_with('_') && matches!(found, Found::File(_)) => return Ok(()),
            Found::File(entry) if entry.size == 0 => return Ok(()),
            Found::Link(_) => "a link to another place",
            _ => "not output of this kind",
        };
        obstacle.get_or_insert_with(|| format!("it holds {location}, which is {why}; choose another folder"));
        Ok(())
    })?;
    obstacle.map_or(Ok(old), |why| Err(Error::invalid(why).at(folder)))
}

/// Fails if the place is part of a table, whose files only its own writers may change.
pub(super) fn check_outside_tables(place: &Location) -> Result<()> {
    Lakehouse::around([place.clone()])?.map_or(Ok(()), |table| Err(in_table(&table).at(place)))
}

fn in_table(Lakehouse { root, format }: &Lakehouse) -> Error {
    Error::invalid(format!("{root} is {format} table, which this output would damage; choose another place"))
}
