//! A pass over a room's queued calls, whose mutators TypeScript runs.

use syncline_replica::engine::Inputs;
use syncline_replica::{Access, Forecast, binding};
use wasm_bindgen::prelude::*;

use crate::js::to_json;

/// See [`Forecast`].
#[wasm_bindgen]
pub struct ForecastCore {
    inputs: Inputs,
    forecast: Forecast,
}

/// `Who` in `rules/index.ts`.
pub fn who(caller: &Access) -> String {
    format!(
        r#"{{"subject":{},"claims":{}}}"#,
        to_json(caller.principal.as_str()),
        caller.who().claims()
    )
}

impl ForecastCore {
    pub fn poll(inputs: &Inputs, mutators: &[String]) -> Option<Self> {
        let forecast = inputs.poll_forecast(&|name| mutators.iter().any(|known| known == name))?;
        Some(Self { inputs: inputs.clone(), forecast })
    }
}

#[wasm_bindgen]
impl ForecastCore {
    /// The next call's mutator, arguments, caller and room, as JSON.
    #[wasm_bindgen(js_name = next)]
    pub fn next_call(&mut self) -> Option<String> {
        let (name, arguments) = self.forecast.next_call()?;
        Some(format!(
            "[{},{arguments},{},{}]",
            to_json(&name),
            who(self.forecast.caller()),
            to_json(self.forecast.room())
        ))
    }

    /// A step of that mutator.
    pub fn call(&mut self, method: &str, argument: &str) -> String {
        binding::call(&mut self.forecast.transaction(), method, argument)
    }

    /// It has returned, or thrown.
    pub fn end(&mut self, has_succeeded: bool) {
        self.forecast.end_call(has_succeeded);
    }

    /// Shows the new predictions.
    pub fn finish(self) {
        self.inputs.take_forecast(self.forecast);
    }
}
