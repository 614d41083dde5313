// Holds the texts for participants, by language, and formats values for the experimenter's views, which are in English.

export const PARTICIPANT_TEXTS = {
  en: {
    consent: "Consent",
    agreed: "I have read this, and I agree.",
    sentence: "Read this aloud, as you usually speak.",
    twister: "Read this aloud once. If you stumble, just go on.",
    question: "Answer in your own words, for about half a minute.",
    record: "Record",
    recordAgain: "Record again",
    wait: "One moment…",
    stop: "Speak now, then tap to stop",
    done: "That is all for this sitting. Thank you.",
  },
  de: {
    consent: "Einwilligung",
    agreed: "Ich habe den Text gelesen und willige ein.",
    sentence: "Lesen Sie dies vor, so wie Sie sonst sprechen.",
    twister: "Lesen Sie dies einmal vor. Wenn Sie sich versprechen, lesen Sie einfach weiter.",
    question: "Antworten Sie in eigenen Worten, etwa eine halbe Minute lang.",
    record: "Aufnehmen",
    recordAgain: "Noch einmal aufnehmen",
    wait: "Einen Moment…",
    stop: "Jetzt sprechen, dann tippen",
    done: "Das war alles für diese Sitzung. Vielen Dank.",
  },
};

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const formatDateTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
export const formatTime = (time) => new Date(time).toTimeString().slice(0, 5);
