//! Dense tables over a few columns: the shape shared by sums of rows and by shifts of rows.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Code, simd::Wide};

/// A column's codes, merged into classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub column: usize,
    pub class_of: Vec<Code>,
    pub classes: usize,
}

impl View {
    /// Each row's class. `codes` has the rows' codes in every column.
    pub fn classify<'a>(&self, codes: &'a [Vec<Code>]) -> Cow<'a, [Code]> {
        let codes = &codes[self.column];
        if self.class_of.iter().enumerate().all(|(code, &class)| code == usize::from(class)) {
            return Cow::Borrowed(codes);
        }
        self.by_edges(codes).unwrap_or_else(|| translate(codes, &self.class_of)).into()
    }

    /// If the classes are a few runs of codes, in order, comparing in vector units beats a lookup for each row.
    fn by_edges(&self, codes: &[Code]) -> Option<Vec<Code>> {
        let mut edges = [Code::MAX; 12];
        let mut unused = edges.iter_mut();
        for (code, pair) in (1..).zip(self.class_of.windows(2)).filter(|(_, pair)| pair[0] != pair[1]) {
            *unused.next().filter(|_| pair[1] == pair[0] + 1)? = code;
        }
        let first = *self.class_of.first()?;
        let class = move |&code: &Code| edges.iter().fold(first, |class, &edge| class + Code::from(code >= edge));
        Some(codes.iter().map(class).collect_wide())
    }

    /// The position of `self` in `views`, where it is added if new.
    pub fn intern(self, views: &mut Vec<View>) -> usize {
        views.iter().position(|known| *known == self).unwrap_or_else(|| {
            views.push(self);
            views.len() - 1
        })
    }
}

/// Each key's entry in the table.
pub fn translate<K: Copy + Into<Code>, T: Copy + Default>(keys: &[K], table: &[T]) -> Vec<T> {
    if table.len() > 256 {
        return keys.iter().map(|&key| table[usize::from(key.into())]).collect();
    }
    // A byte needs no check of bounds.
    let mut padded = [T::default(); 256];
    padded[..table.len()].copy_from_slice(table);
    keys.iter().map(|&key| padded[usize::from(key.into() as u8)]).collect()
}

/// A table with one axis per view; the last axis varies fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub axes: Vec<Axis>,
}

/// One dimension of a [`Grid`]: the position of a view, and its number of classes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub view: usize,
    pub len: usize,
}

impl Grid {
    /// The grid over the chosen ones of these views.
    pub fn new(chosen: impl IntoIterator<Item = usize>, views: &[View]) -> Self {
        Self { axes: chosen.into_iter().map(|view| Axis { view, len: views[view].classes }).collect() }
    }

    /// How many combinations of classes there are.
    pub fn cells(&self) -> usize {
        self.axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.len))
    }

    /// The class on each axis of a cell.
    pub fn coordinates(&self, mut cell: usize) -> Vec<usize> {
        let mut classes = vec![0; self.axes.len()];
        for (class, axis) in classes.iter_mut().zip(&self.axes).rev() {
            (*class, cell) = (cell % axis.len, cell / axis.len);
        }
        classes
    }

    /// For each cell, the cell of `part` that holds it. Every axis of `part` must be one of ours.
    pub fn project(&self, part: &Grid) -> Vec<usize> {
        self.axes.iter().fold(vec![0], |cells, axis| {
            let position = part.axes.iter().position(|own| own == axis);
            let stride: usize = position.map_or(0, |at| part.axes[at + 1..].iter().map(|later| later.len).product());
            cells.iter().flat_map(|cell| (0..axis.len).map(move |class| cell + class * stride)).collect()
        })
    }

    /// Each row's position, `cell · slot_count + slot`, from its class in every view.
    pub fn locate(&self, classes: &[Cow<[Code]>], slots: &[Code], slot_count: usize) -> Vec<u32> {
        let (mut axes, mut stride) = (self.axes.iter().rev(), slot_count as u32);
        let mut next = || {
            let axis = axes.next()?;
            let own = stride;
            stride *= axis.len as u32;
            Some((&*classes[axis.view], own))
        };
        // Two axes at a time; a stride of zero stands for none.
        let (first, second) = (next().unwrap_or((slots, 0)), next().unwrap_or((slots, 0)));
        let mut positions =
            slots.iter().zip(offsets(first, second)).map(|(&slot, at)| u32::from(slot) + at).collect_wide();
        while let Some(first) = next() {
            let more = offsets(first, next().unwrap_or((slots, 0)));
            positions.iter_mut().zip(more).for_each_wide(|(at, more)| *at += more);
        }
        positions
    }

    fn cells_with(&self, other: &Grid) -> usize {
        let added = other.axes.iter().filter(|axis| !self.axes.contains(axis));
        added.fold(self.cells(), |cells, axis| cells.saturating_mul(axis.len))
    }
}

/// What two axes, each with its classes and its stride, add to each row's position.
fn offsets<'a>(first: (&'a [Code], u32), second: (&'a [Code], u32)) -> impl ExactSizeIterator<Item = u32> {
    first.0.iter().zip(second.0).map(move |(&a, &b)| u32::from(a) * first.1 + u32::from(b) * second.1)
}

/// Fewer, larger grids that contain the given ones, since a row costs one memory access per grid.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cover {
    pub grids: Vec<Grid>,
    /// For each part, the grid that contains it.
    pub host_of: Vec<usize>,
}

impl Cover {
    /// Each part is a grid of its own.
    pub fn unmerged(parts: &[Grid]) -> Self {
        Self { grids: parts.to_vec(), host_of: (0..parts.len()).collect() }
    }

    /// Merges greedily, largest first, while a merged grid has at most `most_cells` cells.
    pub fn new(parts: &[Grid], most_cells: usize) -> Self {
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|&part| std::cmp::Reverse(parts[part].cells()));
        let mut cover = Cover { grids: Vec::new(), host_of: vec![0; parts.len()] };
        for index in order {
            let part = &parts[index];
            let growth = |(host, grid): (usize, &Grid)| {
                let cells = grid.cells_with(part);
                (cells <= most_cells.max(grid.cells())).then(|| (cells / grid.cells(), host))
            };
            let best = cover.grids.iter().enumerate().filter_map(growth).min();
            let host = best.map_or(cover.grids.len(), |(_, host)| host);
            if best.is_none() {
                cover.grids.push(Grid { axes: Vec::new() });
            }
            for axis in &part.axes {
                if !cover.grids[host].axes.contains(axis) {
                    cover.grids[host].axes.push(*axis);
                }
            }
            cover.host_of[index] = host;
        }
        cover
    }
}
