// Every page works without this. It adds keys, a sign of loading, and the server's status.
"use strict";

const TYPING = "input:not([type=radio], [type=checkbox]), select, textarea";
const SLOW_MILLISECONDS = 15000;
const opened = Date.now();
let isEdited = false;
let isLeaving = false;

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches(TYPING)) {
    if (event.key === "Escape") event.target.blur();
    if (event.key === "Enter" && event.repeat) event.preventDefault();
    if (event.key === "Enter" && event.target.name === "other") showChoice(event);
    return;
  }
  if (event.repeat) return event.key === "Enter" && event.preventDefault();
  const main = document.querySelector("form[data-main]");
  const control = [...document.querySelectorAll("[data-key]")].find(
    (element) => element.dataset.key === event.key,
  );
  if (control) {
    event.preventDefault();
    control.focus();
    control.click();
  } else if (event.key === "Enter" && main && event.target === document.body) {
    main.requestSubmit();
  }
});

// Going into the field for another value chooses it, and choosing another drops what was typed.
function showChoice({ target }) {
  const form = target.closest?.("form.decide");
  if (!form || !["choice", "other"].includes(target.name)) return;
  const { other } = form.elements;
  if (target === other) form.querySelector("[name=choice][value='']").checked = true;
  const chosen = form.querySelector("[name=choice]:checked");
  other.required = chosen.value === "";
  if (chosen.value !== "") other.value = "";
  form.querySelector("[data-verb-shown]").textContent = chosen.dataset.verb;
}
document.addEventListener("input", (event) => {
  isEdited = true;
  showChoice(event);
});
document.addEventListener("click", (event) => event.target.name === "other" && showChoice(event));

// A second press must not send a decision twice.
document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && document.body.classList.contains("loading")) {
    event.preventDefault();
  }
  document.body.classList.add("loading");
});
window.addEventListener("beforeunload", () => (isLeaving = true));
window.addEventListener("pageshow", (event) => {
  isLeaving = false;
  document.body.classList.remove("loading");
  // A question that the browser kept in memory may have been answered since.
  if (event.persisted && document.getElementById("question")) location.reload();
});

for (const button of document.querySelectorAll("[data-back]")) {
  button.hidden = history.length < 2;
  button.addEventListener("click", () => history.back());
}

function showOutcome(notice, { outcome, outcome_text: text }) {
  delete notice.dataset.sent;
  const isStale = "reloads" in notice.dataset;
  // A reload would discard what was typed, or cancel the move to another page.
  if (isStale && !isEdited && !isLeaving) return location.reload();
  notice.className = `notice ${outcome === "applied" ? "good" : "warn"}`;
  notice.querySelector(".state").textContent = isStale ? `${text} Reload to see it.` : text;
}

async function pulse() {
  const notice = document.querySelector("[data-sent]");
  const isSlow = Date.now() - opened > SLOW_MILLISECONDS;
  let status = { level: "bad", text: "No answer from the server" };
  try {
    const answer = await fetch(`/pulse?${new URLSearchParams({ sent: notice?.dataset.sent ?? "" })}`);
    if (answer.ok) status = await answer.json();
    if (answer.status === 401) status.text = "Signed out";
  } catch {
    // The default status above is shown.
  }
  const freshness = document.getElementById("freshness");
  freshness.className = `freshness ${status.level}`;
  freshness.textContent = status.text;
  if (notice && status.outcome && status.outcome !== "waiting") showOutcome(notice, status);
  else if (notice && isSlow) {
    notice.querySelector(".state").textContent =
      "Kafka has it, and it is still waiting for the workers. You may go on.";
  }
  setTimeout(pulse, notice && !isSlow ? 300 : 3000);
}
setTimeout(pulse, document.querySelector("[data-sent]") ? 150 : 3000);
