//! Follows the instructions of a pickle, of protocols 2 to 5, without calling anything.

use std::collections::HashMap;

use super::value::{Fault, Id, Name, Pickle, Value};

/// A tensor takes about 40 instructions, and BERT-Large has 400 tensors.
const MAX_STEPS: usize = 500_000;
/// The longest texts are the names of tensors.
const MAX_TEXT_BYTES: usize = 1024;

const CUT_SHORT: Fault = Fault::Damaged("its pickle is cut short");
const SENSELESS: Fault = Fault::Damaged("its pickle makes no sense");

/// Reads the pickle at the start of `bytes`, and moves past it.
pub(super) fn load<'a>(bytes: &mut &'a [u8]) -> Result<Pickle<'a>, Fault> {
    const STOP: u8 = b'.';
    let mut machine = Machine { rest: bytes, steps_left: MAX_STEPS, ..Machine::default() };
    loop {
        match machine.take(1)?[0] {
            STOP => break,
            instruction => machine.step(instruction)?,
        }
    }
    *bytes = machine.rest;
    Ok(Pickle { root: machine.pop()?, ..machine.pickle })
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    steps_left: usize,
    pickle: Pickle<'a>,
    stack: Vec<Id>,
    /// The stack's height at each open mark.
    marks: Vec<usize>,
    memo: HashMap<usize, Id>,
}

impl<'a> Machine<'a> {
    /// The comments give the names that Python's `pickletools` has for the instructions.
    fn step(&mut self, instruction: u8) -> Result<(), Fault> {
        self.spend(1)?;
        match instruction {
            0x80 => self.take(1).map(drop),                             // PROTO
            0x95 => self.take(8).map(drop),                             // FRAME
            b'N' => self.push(Value::Other),                            // NONE
            b'G' => self.take(8).and_then(|_| self.push(Value::Other)), // BINFLOAT
            0x88 => self.push(Value::Integer(1)),                       // NEWTRUE
            0x89 => self.push(Value::Integer(0)),                       // NEWFALSE
            b'K' => self.unsigned(1),                                   // BININT1
            b'M' => self.unsigned(2),                                   // BININT2
            b'J' => self.signed(4),                                     // BININT
            0x8a => self.number(1).and_then(|length| self.signed(length)), // LONG1
            0x8c | b'U' | b'C' => self.text(1), // SHORT_BINUNICODE, SHORT_BINSTRING, SHORT_BINBYTES
            b'X' | b'T' | b'B' => self.text(4), // BINUNICODE, BINSTRING, BINBYTES
            b')' | b']' => self.sequence(self.stack.len()), // EMPTY_TUPLE, EMPTY_LIST
            0x85 => self.top(1).and_then(|from| self.sequence(from)), // TUPLE1
            0x86 => self.top(2).and_then(|from| self.sequence(from)), // TUPLE2
            0x87 => self.top(3).and_then(|from| self.sequence(from)), // TUPLE3
            b't' => self.close_mark().and_then(|from| self.sequence(from)), // TUPLE
            b'}' => self.push(Value::Dictionary(Vec::new())), // EMPTY_DICT
            b'a' => self.top(1).and_then(|from| self.extend(from)), // APPEND
            b's' => self.top(2).and_then(|from| self.extend(from)), // SETITEM
            b'e' | b'u' => self.close_mark().and_then(|from| self.extend(from)), // APPENDS, SETITEMS
            b'(' => self.open_mark(),                                            // MARK
            b'q' => self.number(1).and_then(|key| self.remember(key)),           // BINPUT
            b'r' => self.number(4).and_then(|key| self.remember(key)),           // LONG_BINPUT
            0x94 => self.remember(self.memo.len()),                              // MEMOIZE
            b'h' => self.number(1).and_then(|key| self.recall(key)),             // BINGET
            b'j' => self.number(4).and_then(|key| self.recall(key)),             // LONG_BINGET
            b'c' => self.name_from_lines(),                                      // GLOBAL
            0x93 => self.name_from_stack(),                                      // STACK_GLOBAL
            b'Q' => self.pop().and_then(|id| self.push(Value::Storage(id))),     // BINPERSID
            b'R' => self.reduce(),                                               // REDUCE
            // The only state that a dictionary of tensors has is `_metadata`, the versions of its modules.
            b'b' => self.pop().map(drop), // BUILD
            other => Err(Fault::Unsupported(format!("the pickle instruction {other:#04x}"))),
        }
    }

    /// Where Python would call a function, this builds what the function would return.
    fn reduce(&mut self) -> Result<(), Fault> {
        let (arguments, function) = (self.pop()?, self.pop()?);
        let Value::Name(name) = self.pickle.values[function] else { return Err(SENSELESS) };
        let first = self.pickle.sequence(arguments).ok_or(SENSELESS)?.first().copied();
        match (name, first) {
            (Name::RebuildTensor, _) => self.push(Value::Tensor(arguments)),
            (Name::Wrapper, Some(wrapped)) => {
                self.stack.push(wrapped);
                Ok(())
            }
            (Name::OrderedDict, None) => self.push(Value::Dictionary(Vec::new())),
            // Python 2 passed the items as a list of pairs.
            (Name::OrderedDict, Some(pairs)) => {
                let pair = |&id: &Id| <[Id; 2]>::try_from(self.pickle.sequence(id)?).ok();
                let pairs =
                    self.pickle.sequence(pairs).and_then(|pairs| pairs.iter().map(pair).collect());
                let pairs: Vec<_> = pairs.ok_or(SENSELESS)?;
                self.spend(pairs.len())?;
                self.push(Value::Dictionary(pairs.into_flattened()))
            }
            _ => Err(SENSELESS),
        }
    }

    fn name_from_lines(&mut self) -> Result<(), Fault> {
        let mut line = || {
            let length = self
                .rest
                .iter()
                .take(MAX_TEXT_BYTES)
                .position(|&byte| byte == b'\n')
                .ok_or(CUT_SHORT)?;
            Ok(&self.take(length + 1)?[..length])
        };
        let name = Name::find(line()?, line()?)?;
        self.push(Value::Name(name))
    }

    fn name_from_stack(&mut self) -> Result<(), Fault> {
        let [name, module] =
            [self.pop()?, self.pop()?].map(|id| self.pickle.text(id).map(str::as_bytes));
        self.push(Value::Name(Name::find(module.ok_or(SENSELESS)?, name.ok_or(SENSELESS)?)?))
    }

    fn unsigned(&mut self, length: usize) -> Result<(), Fault> {
        let number = self.number(length)?;
        self.push(Value::Integer(number as i64))
    }

    fn signed(&mut self, length: usize) -> Result<(), Fault> {
        let bytes = self.take(length)?;
        let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
        let number = bytes.iter().rfold(sign, |number: i64, &byte| number << 8 | i64::from(byte));
        self.push(if length <= 8 { Value::Integer(number) } else { Value::Other })
    }

    fn text(&mut self, length_bytes: usize) -> Result<(), Fault> {
        let length = self.number(length_bytes)?;
        let text = self.take(length)?;
        self.push(if length <= MAX_TEXT_BYTES { Value::Text(text) } else { Value::Other })
    }

    /// Replaces the stack's items `from` a height by a sequence of them.
    fn sequence(&mut self, from: usize) -> Result<(), Fault> {
        let items = self.stack.split_off(from);
        self.push(Value::Sequence(items))
    }

    /// Moves the stack's items `from` a height into the list or dictionary below them.
    fn extend(&mut self, from: usize) -> Result<(), Fault> {
        let new = self.stack.split_off(from);
        match self.stack.last().map(|&id| &mut self.pickle.values[id]) {
            Some(Value::Sequence(items)) => items.extend(new),
            Some(Value::Dictionary(items)) if new.len().is_multiple_of(2) => items.extend(new),
            _ => return Err(SENSELESS),
        }
        Ok(())
    }

    fn open_mark(&mut self) -> Result<(), Fault> {
        self.marks.push(self.stack.len());
        Ok(())
    }

    fn close_mark(&mut self) -> Result<usize, Fault> {
        self.marks.pop().filter(|&height| height <= self.stack.len()).ok_or(SENSELESS)
    }

    /// The height below the top `count` items.
    fn top(&self, count: usize) -> Result<usize, Fault> {
        self.stack.len().checked_sub(count).ok_or(SENSELESS)
    }

    fn remember(&mut self, key: usize) -> Result<(), Fault> {
        self.memo.insert(key, *self.stack.last().ok_or(SENSELESS)?);
        Ok(())
    }

    fn recall(&mut self, key: usize) -> Result<(), Fault> {
        self.stack.push(*self.memo.get(&key).ok_or(SENSELESS)?);
        Ok(())
    }

    fn push(&mut self, value: Value<'a>) -> Result<(), Fault> {
        self.stack.push(self.pickle.values.len());
        self.pickle.values.push(value);
        Ok(())
    }

    fn pop(&mut self) -> Result<Id, Fault> {
        self.stack.pop().ok_or(SENSELESS)
    }

    /// An unsigned little-endian number of at most four bytes.
    fn number(&mut self, length: usize) -> Result<usize, Fault> {
        Ok(self.take(length)?.iter().rfold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn take(&mut self, length: usize) -> Result<&'a [u8], Fault> {
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }

    fn spend(&mut self, steps: usize) -> Result<(), Fault> {
        let too_long =
            || Fault::Unsupported(format!("a pickle of more than {MAX_STEPS} instructions"));
        self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(too_long)?;
        Ok(())
    }
}
