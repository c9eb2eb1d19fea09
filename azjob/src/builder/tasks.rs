//! An array's tasks, from the ways that people write them to the one that `sbatch` reads.

use std::fmt;

use azburst_api::rules::SlurmRules;

/// Slurm's largest MaxArraySize.
const LARGEST_ARRAY: u64 = 4_000_001;
const DEFAULT_ARRAY_SIZE: u64 = 1001;
const SPELLINGS: &str = "give them like 1-100, 1,5,9, 0-20:2, or 1-100%10 for ten at a time";

#[derive(Clone, Debug)]
pub struct TaskList {
    /// First, last and step.
    ranges: Vec<[u32; 3]>,
    at_once: Option<u32>,
    /// A task that is named twice runs once.
    pub count: u64,
}

impl TaskList {
    pub fn parse(text: &str, rules: &SlurmRules) -> Result<Self, String> {
        let text = with_commas(text);
        let (list, at_once) = match text.split_once('%') {
            Some((list, most)) => (list, Some(positive(most).ok_or(SPELLINGS)?)),
            None => (text.as_str(), None),
        };
        let ranges: Option<Vec<_>> = list.split_terminator(',').map(range).collect();
        let ranges = ranges.filter(|it| !it.is_empty()).ok_or(SPELLINGS)?;
        let mut tasks = Self {
            ranges,
            at_once,
            count: 0,
        };
        match rules.array_size.unwrap_or(LARGEST_ARRAY).checked_sub(1) {
            None => return Err("this cluster allows no arrays".into()),
            Some(last) if tasks.last() > last => {
                return Err(format!("this cluster numbers tasks from 0 to {last}"));
            }
            Some(_) => {}
        }
        let most = rules.array_tasks.unwrap_or(LARGEST_ARRAY);
        let count = tasks.distinct().filter(|count| *count <= most);
        tasks.count = count.ok_or(format!("this cluster allows {most} in one array"))?;
        Ok(tasks)
    }

    fn last(&self) -> u64 {
        let lasts = self.ranges.iter().map(|[_, last, _]| u64::from(*last));
        lasts.max().unwrap_or(0)
    }

    /// `None` if more are named than any array holds, so that no list takes long to count.
    fn distinct(&self) -> Option<u64> {
        let each = |&[first, last, step]: &[u32; 3]| (first..=last).step_by(step as usize);
        let named = self.ranges.iter().map(|it| each(it).size_hint().0 as u64);
        (named.sum::<u64>() <= LARGEST_ARRAY).then(|| {
            let mut is_seen = vec![false; self.last() as usize + 1];
            let all = self.ranges.iter().flat_map(each);
            all.filter(|task| !std::mem::replace(&mut is_seen[*task as usize], true))
                .count() as u64
        })
    }

    pub fn doubt(&self, rules: &SlurmRules) -> Option<&'static str> {
        (rules.array_size.is_none() && self.last() >= DEFAULT_ARRAY_SIZE)
            .then_some("this cluster's highest task is not known now. On many it is 1000")
    }
}

impl fmt::Display for TaskList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranges = self.ranges.iter().map(|range| match range {
            [first, last, _] if first == last => first.to_string(),
            [first, last, 1] => format!("{first}-{last}"),
            [first, last, step] => format!("{first}-{last}:{step}"),
        });
        f.write_str(&Vec::from_iter(ranges).join(","))?;
        self.at_once.map_or(Ok(()), |most| write!(f, "%{most}"))
    }
}

/// A space between two numbers separates them, and any other means nothing.
fn with_commas(text: &str) -> String {
    text.split_whitespace().fold(String::new(), |list, word| {
        let is_next = list.ends_with(char::is_numeric) && word.starts_with(char::is_numeric);
        list + if is_next { "," } else { "" } + word
    })
}

fn positive(text: &str) -> Option<u32> {
    text.parse().ok().filter(|number| *number > 0)
}

fn range(text: &str) -> Option<[u32; 3]> {
    let Some((first, rest)) = text.split_once('-') else {
        return text.parse().ok().map(|only| [only, only, 1]);
    };
    let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
    let (first, last) = (first.parse().ok()?, last.parse().ok()?);
    (first <= last).then_some([first, last, positive(step)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arrays_tasks_are_counted_as_slurm_would() {
        for (typed, written, count) in [
            ("1-100", "1-100", 100),
            ("1, 5, 9,", "1,5,9", 3),
            ("1 5\t9", "1,5,9", 3),
            ("1 - 3 7", "1-3,7", 4),
            ("0-20:2", "0-20:2", 11),
            ("1-100 % 10", "1-100%10", 100),
            ("1-5,3-8", "1-5,3-8", 8),
        ] {
            let tasks = TaskList::parse(typed, &SlurmRules::default()).unwrap();
            assert_eq!((tasks.to_string().as_str(), tasks.count), (written, count));
        }
    }

    #[test]
    fn tasks_that_sbatch_would_refuse_are_refused() {
        for text in
            "9-1 1- a 1-9:0 1-4000001 1-3;x 5:2 1-5%0 1%2,3 , 0-4000000,0-4000000".split(' ')
        {
            assert!(
                TaskList::parse(text, &SlurmRules::default()).is_err(),
                "{text}"
            );
        }
        let rules = SlurmRules {
            array_size: Some(101),
            array_tasks: Some(10),
            ..SlurmRules::default()
        };
        let verdicts = ["91-100", "101", "1-11"].map(|text| TaskList::parse(text, &rules).is_ok());
        assert_eq!(verdicts, [true, false, false]);
    }
}
