//! How a Rust structure becomes a row of named and typed columns.

use std::sync::Arc;

/// What a column's values mean. The numbers are part of the file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ColumnType {
    /// A signed integer of 64 bits.
    Integer = 0,
    /// Any 64 bits that are only ever compared, such as a hash or an address.
    Id = 1,
    /// A finite `f64`.
    Float = 2,
    Boolean = 3,
    Text = 4,
    /// A point in time. The analyzer moves it to the common time base of the traces that it reads.
    Time = 5,
    /// A length of time in nanoseconds.
    Duration = 6,
    /// A device of the trace's catalog. The analyzer renumbers it as it does the devices.
    Device = 7,
}

impl ColumnType {
    pub const ALL: [Self; 8] = [
        Self::Integer,
        Self::Id,
        Self::Float,
        Self::Boolean,
        Self::Text,
        Self::Time,
        Self::Duration,
        Self::Device,
    ];
}

/// The value of one column in one row.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    /// The bits of a value of any type but text.
    Bits(u64),
    Text(Arc<str>),
}

/// A Rust type that a cell can hold.
pub trait Field: Sized {
    fn to_cell(&self) -> Cell;
    /// Returns `None` if the cell holds no such value.
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! fields_of_bits {
    ($($type:ty: $to_bits:expr, $from_bits:expr;)*) => {$(
        impl Field for $type {
            fn to_cell(&self) -> Cell {
                Cell::Bits($to_bits(*self))
            }

            fn from_cell(cell: Cell) -> Option<Self> {
                match cell {
                    Cell::Bits(bits) => $from_bits(bits),
                    Cell::Null | Cell::Text(_) => None,
                }
            }
        }
    )*};
}

fields_of_bits! {
    u64: u64::from, Some;
    i64: i64::cast_unsigned, |bits: u64| Some(bits.cast_signed());
    u32: u64::from, |bits| u32::try_from(bits).ok();
    f64: f64::to_bits, |bits| Some(f64::from_bits(bits));
    bool: u64::from, |bits| Some(bits != 0);
}

impl Field for Arc<str> {
    fn to_cell(&self) -> Cell {
        Cell::Text(self.clone())
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Text(text) => Some(text),
            Cell::Null | Cell::Bits(_) => None,
        }
    }
}

impl<T: Field> Field for Option<T> {
    fn to_cell(&self) -> Cell {
        self.as_ref().map_or(Cell::Null, T::to_cell)
    }

    fn from_cell(cell: Cell) -> Option<Self> {
        Some(T::from_cell(cell))
    }
}

/// A row of a table. Declare one with [`table!`](crate::table).
pub trait Row: Sized {
    const TABLE: &str;
    const COLUMNS: &[(&str, ColumnType)];

    /// A cell for each of [`Self::COLUMNS`].
    fn cells(&self) -> impl Iterator<Item = Cell>;
    /// Takes a cell for each of [`Self::COLUMNS`]. Returns `None` if a field that is not optional
    /// gets no value.
    fn from_cells(cells: impl Iterator<Item = Cell>) -> Option<Self>;
}

/// Declares a table and the structure of its rows. Each field is a column of the same name.
///
/// ```
/// gprec_tables::table! {
///     /// A reading of a device's fan.
///     FanSpeed in "fan_speeds" {
///         time_ns: u64 as Time,
///         device: u32 as Device,
///         percent: Option<f64> as Float,
///     }
/// }
/// ```
#[macro_export]
macro_rules! table {
    (
        $(#[$row_doc:meta])*
        $row:ident in $table:literal {
            $($(#[$field_doc:meta])* $field:ident: $type:ty as $column_type:ident,)*
        }
    ) => {
        $(#[$row_doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $row {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $crate::Row for $row {
            const TABLE: &str = $table;
            const COLUMNS: &[(&str, $crate::ColumnType)] =
                &[$((stringify!($field), $crate::ColumnType::$column_type)),*];

            fn cells(&self) -> impl Iterator<Item = $crate::Cell> {
                [$($crate::Field::to_cell(&self.$field)),*].into_iter()
            }

            fn from_cells(mut cells: impl Iterator<Item = $crate::Cell>) -> Option<Self> {
                Some(Self {
                    $($field: $crate::Field::from_cell(cells.next()?)?,)*
                })
            }
        }
    };
}
