//! The units of a program taken together: which function a name means, and each function's flow.

use super::body::{Edits, Usage, Walk};
use super::files::Files;
use super::outline::{Declaration, Outline};
use super::uncopyable;
use crate::Count;
use crate::flow::{Function, uses_lasting};
use crate::limits::MAX_TOKENS;
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) struct Program {
    pub units: Vec<Outline>,
    pub preambles: Vec<String>,
    /// These three are indexed alike. A definition is a unit, and a declaration within it.
    pub definitions: Vec<(usize, usize)>,
    pub functions: Vec<Function>,
    pub edits: Vec<Edits>,
    /// For each unit, the functions that a name can mean.
    scopes: Vec<FxHashMap<String, Vec<usize>>>,
}

impl Program {
    pub(super) fn new(units: Vec<Outline>, preambles: Vec<String>, files: &Files) -> Self {
        let mut program = Self {
            scopes: vec![FxHashMap::default(); units.len()],
            units,
            preambles,
            definitions: Vec::new(),
            functions: Vec::new(),
            edits: Vec::new(),
        };
        program.name_functions();
        let mut fuel = MAX_TOKENS;
        let walks =
            (0..program.definitions.len()).map(|index| program.walk(index, files, &mut fuel));
        (program.functions, program.edits) = walks.unzip();
        program.count_unknown_entries();
        program.fault_users_of_lasting_variables();
        program
    }

    pub(super) fn definition(&self, function: usize) -> (&Outline, &Declaration) {
        let (unit, index) = self.definitions[function];
        (&self.units[unit], &self.units[unit].declarations[index])
    }

    /// The functions that a declaration defines, or may be the prototype of.
    pub(super) fn meanings(&self, unit: usize, declaration: usize) -> Vec<usize> {
        let outline = &self.units[unit];
        match self.definitions.binary_search(&(unit, declaration)) {
            Ok(function) => vec![function],
            Err(_) => self
                .resolve(unit, outline.text(outline.declarations[declaration].name))
                .to_vec(),
        }
    }

    fn resolve(&self, unit: usize, name: &str) -> &[usize] {
        self.scopes[unit].get(name).map_or(&[], Vec::as_slice)
    }

    fn name_functions(&mut self) {
        let mut exported: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (number, unit) in self.units.iter().enumerate() {
            for (index, declaration) in unit.declarations.iter().enumerate() {
                if declaration.body.is_none() {
                    continue;
                }
                let (name, function) = (unit.text(declaration.name), self.definitions.len());
                self.definitions.push((number, index));
                self.scopes[number]
                    .entry(name.to_owned())
                    .or_default()
                    .push(function);
                if !unit.says(declaration, &["static"]) {
                    exported.entry(name).or_default().push(function);
                }
            }
        }
        for (unit, scope) in self.units.iter().zip(&mut self.scopes) {
            let overloaded: FxHashSet<_> = (unit.declarations.iter())
                .filter(|declaration| unit.says(declaration, &["overloadable", "__overloadable__"]))
                .map(|declaration| unit.text(declaration.name))
                .collect();
            for (&name, functions) in &exported {
                let meanings = scope.entry(name.to_owned()).or_default();
                // A unit's own definition hides the others, unless they are overloads.
                if meanings.is_empty() || overloaded.contains(name) {
                    meanings.extend(functions);
                    meanings.sort_unstable();
                    meanings.dedup();
                }
            }
        }
    }

    fn walk(&self, function: usize, files: &Files, fuel: &mut usize) -> (Function, Edits) {
        let (unit, declaration) = self.definition(function);
        let mut walk = Walk {
            unit,
            files,
            resolve: &|name| self.resolve(self.definitions[function].0, name),
            fuel,
            has_goto: unit.contains(declaration.range.clone(), &["goto"]),
            function: Function::default(),
            edits: Edits::default(),
            count: Count::once(),
            block: None,
            enclosing: Vec::new(),
            depth: 0,
        };
        let outcome = declaration.body.map(|body| {
            uncopyable::check_values(unit, body..declaration.range.end, files)?;
            walk.function_body(body)
        });
        let name = unit.text(declaration.name).to_owned();
        match outcome {
            Some(Err(error)) => {
                let fault = Some(error.to_string());
                (
                    Function {
                        name,
                        fault,
                        ..Function::default()
                    },
                    Edits::default(),
                )
            }
            _ => (
                Function {
                    name,
                    ..walk.function
                },
                walk.edits,
            ),
        }
    }

    fn fault_users_of_lasting_variables(&mut self) {
        let lasting = self.units.iter().flat_map(|unit| &unit.lasting);
        let lasting = lasting.map(String::as_str).collect();
        for (function, &(unit, index)) in self.functions.iter_mut().zip(&self.definitions) {
            let unit = &self.units[unit];
            if let Some(variable) = unit.lasting_in(&unit.declarations[index], &lasting) {
                function.fault = Some(uses_lasting(&function.name, variable));
            }
        }
    }

    /// Gives a counter to each function whose calls do not follow from its callers' counts.
    fn count_unknown_entries(&mut self) {
        for mention in self.edits.iter().flat_map(|edits| &edits.mentions) {
            if mention.usage == Usage::MaybeCall || mention.callees.len() > 1 {
                for &callee in &mention.callees {
                    let function = &mut self.functions[callee];
                    if function.entry_site.is_none() {
                        function.entry_site = Some(function.new_site());
                    }
                }
            }
        }
    }
}
