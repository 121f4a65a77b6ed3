//! Matches a teacher's labels with its student's.

use std::path::Path;

use diptych_data::excerpt;
use diptych_rows::Labels;
use diptych_trainer::Error;

/// For each of the `student`'s labels, the index of the same one among those of the teacher with this `handle`.
/// `is_ordered` says that the user listed the student's, in an order that can stand for the teacher's numbers.
pub(crate) fn columns(
    student: &[String],
    teacher: &[String],
    is_ordered: bool,
    handle: &Path,
) -> Result<Vec<usize>, Error> {
    let [own, other] = [student, teacher].map(|names| Labels::new(names.to_vec()));
    let [listed, teachers] = [student, teacher].map(|names| excerpt(&names.join(", ")));
    let is_counted = own.names.iter().enumerate().all(|(index, name)| *name == index.to_string());
    if student.len() == teacher.len() {
        if other.covers(&own) {
            return Ok(student.iter().filter_map(|name| other.find(name)).collect());
        } else if let Some((own_yes, yes)) = own.positive().zip(other.positive()) {
            return Ok(vec![own_yes ^ yes, own_yes ^ yes ^ 1]);
        } else if is_counted {
            log::warn!(
                "the labels {listed} are taken to be the teacher's {teachers}, in that order"
            );
        }
        if is_counted || is_ordered && other.are_numbers() {
            return Ok((0..student.len()).collect());
        }
    }
    let problem = format!("its labels are {teachers}, and those to train are {listed}");
    let remedy = "use a teacher that was trained on these labels; if its labels are numbers, list their names in order \
                  with --labels (`labels` in Rust)";
    Err(Error::unfit_teacher(handle, problem, remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matched(student: &str, teacher: &str, is_ordered: bool) -> Option<Vec<usize>> {
        let [student, teacher] =
            [student, teacher].map(|all| Vec::from_iter(all.split(' ').map(String::from)));
        columns(&student, &teacher, is_ordered, Path::new("teacher")).ok()
    }

    #[test]
    fn labels_go_by_name_and_by_order_only_where_nothing_else_can_be_meant() {
        assert_eq!(matched("a b c", "C A B", false), Some(vec![1, 2, 0]));
        assert_eq!(matched("0 1", "POSITIVE NEGATIVE", false), Some(vec![1, 0]));
        assert_eq!(matched("0 1 2", "x y z", false), Some(vec![0, 1, 2]));
        assert_eq!(matched("a b c", "LABEL_0 LABEL_1 LABEL_2", true), Some(vec![0, 1, 2]));
        for (student, teacher) in
            [("a b c", "LABEL_0 LABEL_1 LABEL_2"), ("a b", "a b c"), ("a b", "x y")]
        {
            assert_eq!(matched(student, teacher, false), None);
        }
    }
}
