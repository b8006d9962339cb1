//! The form for a job's parameters.

use crossterm::event::{Event, KeyCode, KeyEvent};
use tui_input::{Input, backend::crossterm::EventHandler};

use super::{
    catalog::Parameter,
    request::{ActionRequest, Verb},
};
use crate::domain::mask_passwords;

pub(super) struct Form {
    pub title: String,
    pub fields: Vec<Field>,
    pub focus: usize,
    pub error: Option<String>,
    pub verb: Verb,
}

pub(super) struct Field {
    pub param: Parameter,
    /// Left empty, the parameter gets its default.
    pub input: Input,
}

impl Field {
    /// Goes on to the next of its choices, or back.
    fn pick(&mut self, is_forward: bool) {
        let mut choices = self.param.choices.clone();
        if !is_forward {
            choices.reverse();
        }
        let next = choices.iter().position(|choice| choice == self.input.value()).map_or(0, |at| at + 1);
        self.input = choices.swap_remove(next % choices.len()).into();
    }

    /// The text with any password hidden, and how many of its characters come before the cursor.
    pub fn shown(&self) -> (String, usize) {
        let (name, typed) = (self.param.name.to_lowercase(), self.input.value());
        let is_secret = ["password", "passwd", "secret", "token"].iter().any(|word| name.contains(word));
        let text = if is_secret { "•".repeat(typed.chars().count()) } else { mask_passwords(typed).into_owned() };
        let after = typed.chars().count() - self.input.cursor();
        let before = text.chars().count().saturating_sub(after);
        (text, before)
    }
}

impl Form {
    pub fn new(title: &str, params: Vec<Parameter>, request: &ActionRequest) -> Self {
        let field = |param: Parameter| {
            let given = request.params.iter().find(|(name, _)| *name == param.name);
            Field { input: Input::new(given.map(|(_, value)| value.clone()).unwrap_or_default()), param }
        };
        let fields = params.into_iter().map(field).collect();
        let form = Self { title: title.into(), fields, focus: 0, error: None, verb: request.verb.clone() };
        Self { focus: form.missing().unwrap_or(0), ..form }
    }

    /// The first required field that is empty.
    pub fn missing(&self) -> Option<usize> {
        self.fields.iter().position(|field| field.param.is_required && field.input.value().is_empty())
    }

    /// Shows why the launch was refused, on the field that the refusal names.
    pub fn refused(self, error: String) -> Self {
        let named = self.fields.iter().position(|field| error.contains(&format!("`{}`", field.param.name)));
        Self { focus: named.unwrap_or(self.focus), error: Some(error), ..self }
    }

    pub fn input(&mut self) -> &mut Input {
        &mut self.fields[self.focus].input
    }

    /// Gives the request once the form is complete and Enter is pressed.
    pub fn on_key(&mut self, key: KeyEvent) -> Option<ActionRequest> {
        let count = self.fields.len();
        match (key.code, self.missing()) {
            (KeyCode::Tab | KeyCode::Down, _) => self.focus = (self.focus + 1) % count,
            (KeyCode::BackTab | KeyCode::Up, _) => self.focus = (self.focus + count - 1) % count,
            (KeyCode::Left | KeyCode::Right, _) if !self.fields[self.focus].param.choices.is_empty() => {
                self.fields[self.focus].pick(key.code == KeyCode::Right);
            }
            (KeyCode::Enter, Some(at)) => {
                self.error = (self.focus == at).then(|| format!("`{}` is required", self.fields[at].param.name));
                self.focus = at;
            }
            (KeyCode::Enter, None) => {
                let typed = self.fields.iter().filter(|field| !field.input.value().is_empty());
                let params = typed.map(|field| (field.param.name.clone(), field.input.value().into())).collect();
                return Some(ActionRequest { params, is_filled_in: true, ..ActionRequest::new(self.verb.clone()) });
            }
            _ => drop(self.input().handle_event(&Event::Key(key))),
        }
        None
    }
}
