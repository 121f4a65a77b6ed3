//! Small programs that use Diptych.
