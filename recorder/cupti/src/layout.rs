//! Declares CUPTI's structures, each with a test of its layout against CUPTI's headers.

/// What follows the size and the null pointer with which a function's parameters start.
pub(crate) trait Parameters {
    /// To the end of the last field, with that header and without padding.
    const SIZE: usize;
}

pub(crate) const HEADER_BYTES: usize = 2 * size_of::<usize>();

macro_rules! structures {
    ($test:ident, $header:expr, $($name:ident = $c_name:literal { $($field:ident: $type:ty),* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Default)]
            struct $name { $($field: $type),* }
        )*

        #[test]
        fn $test() {
            $crate::installed::check_layouts($header, &[$((
                $c_name,
                size_of::<$name>(),
                &[$((std::mem::offset_of!($name, $field), size_of::<$type>())),*],
            )),*]);
        }
    };
}

/// Structures that are declared whole.
macro_rules! records {
    ($($structures:tt)*) => {
        $crate::layout::structures!(records_match_the_headers, 0, $($structures)*);
    };
}

/// Structures that are declared without their header.
macro_rules! parameters {
    ($($name:ident = $c_name:literal { $($field:ident: $type:ty),* })*) => {
        $crate::layout::structures!(
            parameters_match_the_headers,
            $crate::layout::HEADER_BYTES,
            $($name = $c_name { $($field: $type),* })*
        );

        $(impl $crate::layout::Parameters for $name {
            const SIZE: usize = {
                let ends = [0, $(std::mem::offset_of!($name, $field) + size_of::<$type>()),*];
                $crate::layout::HEADER_BYTES + ends[ends.len() - 1]
            };
        })*
    };
}

pub(crate) use {parameters, records, structures};
