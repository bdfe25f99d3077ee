//! What was found out about each rule.

use super::judge::Verdict;
use crate::rules::RULES;
use crate::watch::RuleId;
use std::collections::BTreeMap;
use std::fmt;

/// A verdict on one firing.
pub struct Finding {
    pub rules: Vec<RuleId>,
    pub verdict: Verdict,
    /// Whether the rewritten node or one of its operands is a float.
    pub on_floats: bool,
}

/// A rule is judged by its worst firing.
struct Record {
    worst: Verdict,
    /// Where the first firing with that verdict was.
    place: String,
    firings: usize,
    proved: usize,
    on_integers: bool,
}

pub struct Report {
    records: BTreeMap<RuleId, Record>,
    /// Whether rules that are proved get a line too.
    lists_all: bool,
    /// How many rules were asked about.
    chosen: usize,
}

impl Report {
    pub fn new(chosen: usize, lists_all: bool) -> Report {
        Report {
            records: BTreeMap::new(),
            lists_all,
            chosen,
        }
    }

    pub fn add(&mut self, finding: &Finding, place: &str) {
        for &rule in &finding.rules {
            let record = self.records.entry(rule).or_insert_with(|| Record {
                worst: Verdict::Proved,
                place: String::new(),
                firings: 0,
                proved: 0,
                on_integers: false,
            });
            record.firings += 1;
            record.proved += usize::from(finding.verdict.is_proof());
            record.on_integers |= !finding.on_floats;
            if finding.verdict > record.worst && !record.is_refuted() {
                (record.worst, record.place) = (finding.verdict.clone(), place.to_owned());
            }
        }
    }

    pub fn refuted(&self) -> usize {
        self.count(Record::is_refuted)
    }

    /// Of the rules that fired on integers, how many are proved, and how many there are.
    pub fn integer_rules(&self) -> (usize, usize) {
        let proved = self.count(|record| record.on_integers && record.worst.is_proof());
        (proved, self.count(|record| record.on_integers))
    }

    fn count(&self, wanted: impl Fn(&Record) -> bool) -> usize {
        self.records
            .values()
            .filter(|record| wanted(record))
            .count()
    }
}

impl Verdict {
    fn is_proof(&self) -> bool {
        *self <= Verdict::ProvedFromFacts
    }
}

impl Record {
    fn is_refuted(&self) -> bool {
        matches!(self.worst, Verdict::Refuted(_))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut records: Vec<_> = self
            .records
            .iter()
            .map(|(&id, record)| (&RULES[id], record))
            .collect();
        records.sort_by_key(|(rule, record)| {
            (record.is_refuted(), !record.worst.is_proof(), rule.name)
        });
        for (rule, record) in records {
            let Record {
                place,
                firings,
                proved,
                ..
            } = record;
            let name = rule.name;
            match &record.worst {
                Verdict::Proved | Verdict::ProvedFromFacts if !self.lists_all => {}
                Verdict::Proved => writeln!(f, "proved     {name}: {proved} of {firings}")?,
                Verdict::ProvedFromFacts => writeln!(
                    f,
                    "proved     {name}: {proved} of {firings}, trusting an analysis at {place}"
                )?,
                Verdict::Tested => writeln!(
                    f,
                    "timed out  {name}: {proved} of {firings} proved, the rest only tested, as at {place}"
                )?,
                Verdict::Refuted(details) => {
                    writeln!(
                        f,
                        "REFUTED    {name} ({}:{}) at {place}",
                        rule.file, rule.line
                    )?;
                    details
                        .lines()
                        .try_for_each(|line| writeln!(f, "    {line}"))?;
                }
            }
        }
        let (integer_proved, integer) = self.integer_rules();
        writeln!(
            f,
            "{} proved, {} timed out, {} refuted, {} not seen; {integer_proved} of {integer} integer rules proved",
            self.count(|record| record.worst.is_proof()),
            self.count(|record| record.worst == Verdict::Tested),
            self.refuted(),
            self.chosen - self.records.len(),
        )
    }
}
