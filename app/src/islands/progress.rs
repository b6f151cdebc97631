//! A running job's progress bar, which reloads the page when the job ends.

use std::time::Duration;

use lakeward_model::{JobId, Progress, text};
use leptos::prelude::*;

use crate::api::live::job_progress;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[island]
pub fn JobProgress(job: JobId, initial: Progress) -> impl IntoView {
    let progress = RwSignal::new(initial);
    let lost = RwSignal::new(false);
    Effect::new(move || poll(job.clone(), progress, lost));
    let counted = move |part: fn(&Progress) -> u64| progress.with(|now| (now.total > 0).then(|| part(now).to_string()));
    view! {
        <div class="progress">
            <p role="status">{move || progress.with(describe)}</p>
            <progress
                aria-label="Progress"
                max=move || counted(|now| now.total)
                value=move || counted(|now| now.done)
            ></progress>
            <p class="bad" hidden=move || !lost.get()>"Lakeward does not answer. Still trying."</p>
        </div>
    }
}

fn poll(job: JobId, progress: RwSignal<Progress>, lost: RwSignal<bool>) {
    leptos::task::spawn_local(async move {
        let answer = job_progress(job.clone()).await;
        lost.set(answer.is_err());
        match answer {
            Ok(None) => {
                location().reload().ok();
                return;
            }
            Ok(Some(now)) => progress.set(now),
            Err(_) => {}
        }
        set_timeout(move || poll(job, progress, lost), POLL_INTERVAL);
    });
}

fn describe(progress: &Progress) -> String {
    let step = if progress.step.is_empty() { "Starting" } else { &progress.step };
    match progress.total {
        0 => format!("{step}…"),
        total => format!("{step}: {} of {}", text::count(progress.done), text::count(total)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_show_a_count_only_if_they_have_one() {
        let step = |done, total| describe(&Progress { step: "Rewriting files".into(), done, total });
        assert_eq!(step(12, 1200), "Rewriting files: 12 of 1,200");
        assert_eq!(step(0, 0), "Rewriting files…");
        assert_eq!(describe(&Progress::default()), "Starting…");
    }
}
