//! Checks the sizes that a file claims, since the `parquet` crate allocates whatever they say.

use std::io::Read;

use ::parquet::bloom_filter::Sbbf;
use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::errors::{ParquetError, Result};
use ::parquet::file::metadata::RowGroupMetaData;
use ::parquet::file::reader::{ChunkReader, Length, RowGroupReader};
use ::parquet::record::Field;
use ::parquet::record::reader::RowIter;
use ::parquet::schema::types::Type;
use bytes::Bytes;

use crate::limits::check_unpacked;

fn check_size(file_size: u64, claimed: u64) -> Result<()> {
    check_unpacked(file_size, claimed, 0).map_err(|problem| ParquetError::External(problem.into()))
}

fn damaged(cause: &str) -> ParquetError {
    ParquetError::General(cause.into())
}

/// A file whose pages lie within it, and unpack in proportion to it.
pub(super) struct CheckedFile<R>(pub(super) R);

impl<R: Length> Length for CheckedFile<R> {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl<R: ChunkReader> ChunkReader for CheckedFile<R> {
    type T = std::io::Chain<std::io::Cursor<Vec<u8>>, R::T>;

    /// It is called at each page's header.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let (mut reader, mut opening) = (self.0.get_read(start)?, Vec::new());
        reader.by_ref().take(8).read_to_end(&mut opening)?;
        // In Thrift's compact form: a field for the page's type, then one for its unpacked size,
        // doubled, at seven bits a byte.
        if let [0x15, _, 0x15, digits @ ..] = &opening[..] {
            let count = digits
                .iter()
                .position(|digit| digit & 0x80 == 0)
                .map_or(digits.len(), |last| last + 1);
            let doubled =
                digits[..count].iter().rfold(0, |sum, digit| sum << 7 | u64::from(digit & 0x7F));
            check_size(self.len(), doubled / 2)?;
        }
        Ok(std::io::Cursor::new(opening).chain(reader))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        match start.saturating_add(length as u64) > self.len() {
            true => Err(damaged("a part of it lies past its end")),
            false => self.0.get_bytes(start, length),
        }
    }
}

/// A group of rows whose counts of values are in proportion to the file.
pub(super) struct CheckedGroup<'a>(Box<dyn RowGroupReader + 'a>);

impl<'a> CheckedGroup<'a> {
    pub(super) fn new(group: Box<dyn RowGroupReader + 'a>, file_size: u64) -> Result<Self> {
        for column in group.metadata().columns() {
            let values =
                u64::try_from(column.num_values()).map_err(|_| damaged("a count is negative"))?;
            // A list is held whole, and all of a column's values may be in one.
            let is_list = column.column_descr().max_rep_level() > 0;
            check_size(
                file_size,
                values.saturating_mul(if is_list { size_of::<Field>() as u64 } else { 1 }),
            )?;
        }
        Ok(Self(group))
    }
}

impl RowGroupReader for CheckedGroup<'_> {
    fn metadata(&self) -> &RowGroupMetaData {
        self.0.metadata()
    }

    fn num_columns(&self) -> usize {
        self.0.num_columns()
    }

    fn get_column_page_reader(&self, column: usize) -> Result<Box<dyn PageReader>> {
        let values_left = self.metadata().column(column).num_values();
        Ok(Box::new(CheckedPages { pages: self.0.get_column_page_reader(column)?, values_left }))
    }

    fn get_column_bloom_filter(&self, column: usize) -> Option<&Sbbf> {
        self.0.get_column_bloom_filter(column)
    }

    fn get_row_iter(&self, projection: Option<Type>) -> Result<RowIter<'_>> {
        RowIter::from_row_group(projection, self)
    }
}

/// Pages that hold no more values than their column has.
struct CheckedPages {
    pages: Box<dyn PageReader>,
    values_left: i64,
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let Some(page) = self.pages.get_next_page()? else { return Ok(None) };
        let fits = if page.is_dictionary_page() {
            page.num_values() as usize <= page.buffer().len()
        } else {
            self.values_left -= i64::from(page.num_values());
            self.values_left >= 0
        };
        if fits {
            Ok(Some(page))
        } else {
            Err(damaged("a page claims more values than it can hold"))
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
