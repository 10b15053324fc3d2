//! How Rust's values become the cells of tables.

use gprec_frames::Cell;

pub(super) trait IntoCell {
    fn into_cell(self) -> Cell;
}

/// `None` becomes null, and so does an integer that does not fit 64 signed bits.
pub(super) fn cell(value: impl IntoCell) -> Cell {
    value.into_cell()
}

macro_rules! into_cell {
    ($($type:ty),* => $convert:expr) => {$(
        impl IntoCell for $type {
            fn into_cell(self) -> Cell {
                $convert(self)
            }
        }
    )*};
}

into_cell!(i32, u32, i64, u64, u128, usize => integer);
into_cell!(&str, &String, String => text);
into_cell!(bool => Cell::Bool);
into_cell!(f64 => Cell::Float);

fn integer(number: impl TryInto<i64>) -> Cell {
    number.try_into().map_or(Cell::Null, Cell::Int)
}

fn text(text: impl Into<String>) -> Cell {
    Cell::Text(text.into())
}

impl<T: IntoCell> IntoCell for Option<T> {
    fn into_cell(self) -> Cell {
        self.map_or(Cell::Null, T::into_cell)
    }
}
