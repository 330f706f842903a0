//! Admissions, invitations and leases.

use hyper::StatusCode;
use serde_json::json;
use syncline_wire::native::{Operation, Question, Reply};

use super::{Answer, Exchange, Problem, json};
use crate::hub::direct::Setback;
use crate::random;

/// A link passes over members that a later release may add. Here one is a mistake, which could grant too much.
fn read(body: &str) -> Result<Operation, String> {
    let (mut json, mut unknown) = (serde_json::Deserializer::from_str(body), None);
    let operation = serde_ignored::deserialize(&mut json, |path| unknown = Some(path.to_string()));
    let operation =
        operation.and_then(|it| json.end().map(|()| it)).map_err(|it| it.to_string())?;
    match unknown {
        Some(name) => {
            Err(format!("it takes no {name:.100?}; /v1/openapi.json has each one's members"))
        }
        None => Ok(operation),
    }
}

pub(super) async fn operate(mut exchange: Exchange) -> Answer {
    let (request_id, mut link) = (exchange.request_id()?, exchange.link().await?);
    let mut operation = read(&exchange.json_text().await?)
        .map_err(|error| Problem::bad(format_args!("the body is no operation: {error}")))?;
    if let Operation::Invite { code: code @ None, .. } = &mut operation {
        *code = Some(random::name().map_err(Problem::unavailable)?);
    }
    json(StatusCode::OK, &link.ask(Question::Operate { request_id, operation }).await?)
}

pub(super) async fn look_up(mut exchange: Exchange) -> Answer {
    let question = Question::LookUp { request_id: exchange.required("id")? };
    match exchange.link().await?.ask(question).await {
        Ok(Reply::Unknown) => Err(Problem::new(
            StatusCode::NOT_FOUND,
            "not_found",
            "the hub has recorded no operation with this id",
        )),
        Err(Setback::Refused(reason)) => json(StatusCode::OK, &Reply::Refused(reason)),
        reply => json(StatusCode::OK, &reply?),
    }
}

pub(super) async fn admissions(mut exchange: Exchange) -> Answer {
    let question = Question::Admissions { after: exchange.optional("after")? };
    let Reply::Admissions { admissions, next, closed } =
        exchange.link().await?.ask(question).await?
    else {
        return Err(Setback::odd().into());
    };
    json(StatusCode::OK, &json!({"admissions": admissions, "next": next, "closed": closed}))
}

pub(super) async fn invitations(mut exchange: Exchange) -> Answer {
    let question = Question::Invitations { after: exchange.optional("after")? };
    let Reply::Invitations { invitations, next } = exchange.link().await?.ask(question).await?
    else {
        return Err(Setback::odd().into());
    };
    json(StatusCode::OK, &json!({"invitations": invitations, "next": next}))
}
