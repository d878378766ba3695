"""What each default context sounds like: example messages for the embedding model, and telling words.

The examples say little about any subject, because the model weighs a message's subject above its intent. All of them
are model-written. Phrases are separated by a comma and a space.
"""

from collections.abc import Mapping

MESSAGES: Mapping[str, tuple[str, ...]] = {
    "analysis": (
        "Analyze this data and tell me what stands out",
        "Why did the numbers drop last month?",
        "Break down revenue by region and quarter",
        "Is there a correlation between these two variables?",
        "Calculate the average, median and standard deviation",
        "What trends and patterns do you see in this spreadsheet?",
        "Is the difference between the two groups statistically significant?",
        "Find the root cause of the spike in these logs",
        "Compare this year's figures with last year's",
        "Plot the results and point out any outliers",
        "Which segment has the highest conversion rate?",
        "Here are the survey responses, what do they tell us?",
        "What is driving the increase in our costs?",
        "Interpret these measurements for me",
        "Work out the profit margin and the growth percentage",
        "Here is a CSV of my transactions, where does the money go?",
        "Forecast next quarter from the historical values",
        "Which of these performed best, and by how much?",
        "Our metrics went down after the change, dig into what happened",
        "I tracked my readings for weeks, are they getting better or worse?",
        "What proportion of users cancel, and where do they drop off?",
        "Query the table and group the totals by category",
        "How exposed are we if prices or interest rates rise by 10%?",
        "Sort these comments into themes and count each",
        "Does one factor affect the other in my dataset?",
        "Given these financials, is the investment paying off?",
    ),
    "drafting": (
        "Write an email to my boss",
        "Draft a blog post announcing the news",
        "Help me write a cover letter",
        "I need a short speech for the occasion",
        "Compose a polite reply declining the invitation",
        "Put together a message to the team about the change",
        "Write a poem or a short story",
        "Turn these notes into a few paragraphs",
        "Come up with a catchy headline and a caption",
        "How should I word an apology to a customer?",
        "Write the introduction of my essay",
        "I need copy for the product description on our website",
        "Rewrite this text in a friendlier voice",
        "Create a social media post promoting our event",
        "What should I say in a thank-you card?",
        "Prepare a formal letter of complaint",
        "Write a press release and a newsletter",
        "Give me a first draft of the proposal",
        "Tell them in a quick note that I cannot come",
        "I need a short bio about myself",
        "Make an advert for something I am selling",
        "We need some text for the flyer and the home page",
        "Produce the documentation and a summary for the report",
        "Get back to her and say that we accept the offer",
        "Write the next scene, with dialogue between the characters",
        "Can you do a script for my video?",
    ),
    "research": (
        "Find recent papers and sources on this topic",
        "What does the scientific evidence say about it?",
        "Look up the history and background of this",
        "What are the best options on the market right now?",
        "Give me an overview of the state of the art",
        "Who are the main competitors in this industry?",
        "Are there any studies on the long-term health effects?",
        "What are the laws and regulations in other countries?",
        "Gather information and cite your references",
        "Which libraries or tools exist for this, and how do they differ?",
        "What do experts and historians think caused it?",
        "I want to learn what is known about this phenomenon",
        "Search for articles and books worth reading",
        "What are the latest developments in the field?",
        "Is this claim true, and where does it come from?",
        "What are the pros and cons of the alternatives?",
        "Who invented it, and when?",
        "How do other companies approach this problem?",
        "Tell me about the origins of that ancient culture",
        "What is the difference between these two technologies?",
        "Has anyone tried this approach, and what did they find?",
        "How does it work in nature, and why does it happen?",
        "What are the legal requirements and who is eligible?",
        "Which brand or model do people recommend buying?",
        "Survey the main theories and methods",
        "Is it safe, and what are the known risks and side effects?",
    ),
    "planning": (
        "Make a plan for the next three months",
        "Help me organise my week",
        "Create a roadmap with milestones and deadlines",
        "Put together an itinerary for our trip",
        "Break this project into tasks and estimate each",
        "What should I prioritise first?",
        "Build a schedule so that I am ready in time",
        "We need a timeline for the launch",
        "Set our goals for next quarter",
        "What do I need to do before the move, and in which order?",
        "Help me prepare for the party next month",
        "Decide what goes into the next sprint and who does what",
        "Map out the steps to get there by summer",
        "Set up an agenda for the two-day workshop",
        "Work out a budget and a savings strategy for next year",
        "Design a weekly routine of meals and workouts",
        "I have too much to do by Friday, how do I fit it all in?",
        "Make a to-do checklist for tomorrow",
        "How should we phase the rollout, and what is the fallback?",
        "I have six weeks left, how should I divide my time?",
        "I want to reach this goal in five years, how do I get there?",
        "What are our next steps?",
        "Sort out the logistics and bookings for the event",
        "Reschedule everything around the new date",
        "How should we allocate people and scope the work?",
        "We are going away for five days, what should we do each day?",
    ),
    "review": (
        "Review this pull request",
        "Can you check my work for mistakes?",
        "Give me feedback on my draft",
        "Proofread this for typos and grammar",
        "Look over my code and point out any bugs",
        "Critique my essay, and be honest",
        "Is there anything wrong with this contract?",
        "What do you think of what I wrote?",
        "Does this design look right to you?",
        "Here is my resume, how could it be improved?",
        "Audit this configuration for security problems",
        "Did I miss anything before I submit it?",
        "Poke holes in my argument",
        "Grade this answer against the rubric",
        "Is this change safe to merge?",
        "Take a look at my slides and tell me what is weak",
        "Does my email sound okay, or is it too harsh?",
        "Verify that my solution is correct",
        "I finished the document and need a second opinion",
        "Evaluate the quality of this function",
        "Here is what I made, is it any good?",
        "Any red flags or risks in this before I send it?",
        "Go through my proposal and tell me what is unconvincing",
        "Is my plan realistic, or have I overlooked something?",
        "Tear this apart, I can take criticism",
        "Does this follow best practices and the style guide?",
    ),
    "onboarding": (
        "I am new here, where do I start?",
        "It is my first day, what should I know?",
        "Walk me through getting set up",
        "I just joined the team, how do things work around here?",
        "Give me a tour of this codebase",
        "How do I get started with this tool?",
        "I have never used this before, show me the basics",
        "How do I install it and set up my development environment?",
        "How do I get an account and access to the systems?",
        "Who should I ask, and where is the internal documentation?",
        "Get me up to speed on the project I am taking over",
        "What can you do, and how do I use you?",
        "I am a complete beginner, teach me the first steps",
        "I just signed up, what do I do now?",
        "What does a new hire need in the first week?",
        "Explain our team's processes and conventions to a newcomer",
        "Let me introduce myself and my role",
        "Help me find my way around the app",
        "What do these company acronyms mean? I only started on Monday",
        "How do I run the repository locally for the first time?",
        "Is there a quickstart guide or a tutorial for new users?",
        "A new colleague is joining, help me bring them on board",
        "I started a new job and do not know the procedures yet",
        "I transferred to this department and need an orientation",
        "We are switching to this software, how do I learn to use it?",
        "Help me configure my profile and workspace",
    ),
}

NO_TASK: tuple[str, ...] = (
    "yes, go on",
    "ok",
    "thanks, that is great",
    "no, not that one",
    "make it shorter",
    "a bit more detail please",
    "try again",
    "continue",
    "sounds good, do it",
    "what do you mean?",
    "the second one",
    "hello, how are you?",
    "hmm, I am not sure",
    "can you give an example?",
    "put that in bullet points",
    "same for the other one",
    "why?",
    "wait, go back",
    "sorry, my mistake",
    "perfect, keep going",
    "say that more simply",
    "remove the last part",
    "anything else?",
    "haha, nice",
    "one moment, I will be right back",
    "that is not what I meant",
    "goodbye, see you later",
    "less formal",
    "use the other format instead",
    "change that word and add one more",
    "are you sure about that?",
    "translate it into French",
)

# Words that name the task when a request opens with them.
OPENERS: Mapping[str, str] = {
    "analysis": (
        "aggregate, analyse, analyze, calculate, chart, cluster, compute, correlate, count, crunch, decompose, "
        "diagnose, dissect, estimate, examine, forecast, graph, interpret, measure, model, plot, quantify, rank, "
        "segment, tally, visualise, visualize"
    ),
    "drafting": (
        "caption, compose, craft, draft, email, ghostwrite, pen, rephrase, reply, respond, reword, rewrite, text, "
        "word, write"
    ),
    "research": ("cite, explore, gather, investigate, research, search, survey"),
    "planning": (
        "allocate, arrange, block, coordinate, map, organise, organize, plan, prioritise, prioritize, reschedule, "
        "schedule, scope, sequence"
    ),
    "review": (
        "assess, audit, check, correct, critique, edit, evaluate, grade, inspect, judge, lint, mark, proof, "
        "proofread, qa, rate, review, rip, roast, score, scrutinise, scrutinize, skim, spot, tear, validate, verify, "
        "vet"
    ),
    "onboarding": ("introduce, new, onboard, orient"),
}

# Phrases of up to four words that seldom turn up in another kind of task. "0" is any number, "DATE" a day or month.
SIGNS: Mapping[str, str] = {
    "analysis": (
        "account for, accounts for, analyse, analysing, analysis, analyze, analyzing, anomalies, anomaly, "
        "any pattern, any patterns, any trends, break even, breakdown, calculate, cohort, cohorts, controlling for, "
        "correlate, correlated, correlates, correlation, crunch, csv, data say, data show, dataset, histogram, "
        "insights, kpis, make sense of, median, month over month, my data, our data, outlier, outliers, outperform, "
        "p value, pivot, regression, root cause, sales data, seasonality, sentiment, significant difference, "
        "standard deviation, stands out, statistically, t test, tell you about, the data, the numbers, "
        "these figures, these numbers, these results, this data, underperforming, variance, what fraction, "
        "what gives, what percentage, what proportion, what share, what's behind, what's causing, what's driving, "
        "year over year"
    ),
    "drafting": (
        "a letter, a message, a note, a poem, a post, a speech, a toast, an email, do i say, draft a, draft an, "
        "draft the, drafting, few lines, few words, put into words, reword, rewrite, should i say, subject lines, "
        "to phrase, to word, whip up, write, write up"
    ),
    "research": (
        "background on, case law, consensus, current thinking, debate, deep dive, dig up, evidence, experts, "
        "fact check, find information, find me, find out, find some, has anyone, historians, history of, "
        "i'm curious, is it true, key players, know more about, known about, latest on, leading, learn about, "
        "literature, look into, look up, looking into, major players, on the market, out there, papers, "
        "peer reviewed, precedent, primer, published, read up, reading list, research, researchers, researching, "
        "science say, scientists, search for, sources, state of the art, studies, tell me about, theories, "
        "track down, what are the best"
    ),
    "planning": (
        "a plan, a plan for, a schedule, action plan, before DATE, by DATE, day by day, day plan, do first, "
        "fit it all, for the next, game plan, lay out, logistics, map out, me plan, meal plan, milestones, "
        "next steps, okrs, organise, organising, organize, organizing, over the next, phases, plan for, plan out, "
        "planning, prioritise, prioritize, project plan, study plan, tackle first, to do list, to plan, "
        "training plan, week by week, week plan, what order, when should i, when should we, which order, "
        "work backwards"
    ),
    "review": (
        "a review, am i missing, an eye over, any bugs, any errors, any good, any issues, any problem, any problems, "
        "anything off, anything wrong, be brutal, be honest, be improved, be stronger, before i send, before i sign, "
        "before i submit, can you review, check it, check my, check over, check this, code review, come across, "
        "criticism, critique, did i do, did i get, double check, eyes on, feedback on, flag anything, flaws, "
        "for bugs, for clarity, for errors, go over, go through my, good enough, honest feedback, how does my, "
        "how does this, how is my, hows my, i came up with, i drafted, i made, i miss, i missed, i redid, i rewrote, "
        "i wrote, i've drafted, i've written, is it realistic, line by line, look for errors, look good, "
        "look it over, look ok, look okay, look over, look right, make sure the, mistakes, my draft, nitpick, "
        "once over, opinions, pair of eyes, point out, poke holes, proofread, pull request, read over, read through, "
        "read well, red flags, review it, review my, review the, review this, reviewing, sanity check, "
        "second opinion, sound ok, sound okay, tear, think of my, think of this, thoughts on my, tone ok, tone okay, "
        "typos, weak spots, weaknesses, what do you think, would you approve, would you change, you check, "
        "your feedback, your opinion"
    ),
    "onboarding": (
        "am new, been handed, beginner, brand new, catch me up, day one, first day, first session, first shift, "
        "first time here, first time using, first week, get familiar, get me started, get set up, get started, "
        "getting set up, getting started, got hired, handbook, help me get going, i inherited, i joined, i'm a new, "
        "i'm joining, i'm new, i'm the new, joining the team, joining us, just created an account, just got access, "
        "just hired, just inherited, just installed, just joined, just moved to, just signed up, just started, "
        "lay of the land, never had, never touched, never used, new at, new colleague, new developer, new employee, "
        "new engineer, new here, new hire, new hires, new job, new joiner, new role, new starter, new team member, "
        "new to, new user, newbie, newcomer, noob, onboard, onboarded, onboarding, orientation, quickstart, ramp up, "
        "ramping up, recently joined, show me around, started today, started yesterday, taking over, the 101 on, "
        "the new guy, the ropes, took over, up to speed, way around, week one"
    ),
}

# Phrases that merely tend to come with the task.
HINTS: Mapping[str, str] = {
    "analysis": (
        "0 %, affect, average, break down, cause, causing, chart, churn, columns, compare, conversion, cost, costs, "
        "dashboard, data, decline, decrease, differ, dip, distribution, doubled, drop, dropped, excel, expenses, "
        "export, fell, figure out why, figures, funnel, graph, growth, highest, how many, impact, increase, jumped, "
        "last month, last quarter, last year, link, logs, lowest, margin, margins, matrix, mean, metrics, numbers, "
        "orders, pattern, patterns, per, percent, performance, portfolio, profit, query, rate, rates, ratio, "
        "readings, records, relationship, responses, results, retention, revenue, roi, rows, sales, sample, scores, "
        "significant, spending, spike, spiked, spreadsheet, stats, tell me why, themes, totals, tracked, traffic, "
        "trend, trends, values, versus, vs, went down, went up, what changed, why are our, why did our, why is our"
    ),
    "drafting": (
        "0 words, announcing, asking, captions, congratulating, explaining, follow up, headlines, inviting, "
        "make this sound, out of office, remarks, saying, sentences, sound more, taglines, telling, telling them, "
        "thanking, to my, wording, words"
    ),
    "research": (
        "alternatives, ancient, approaches, articles, available, best, books, century, citations, come from, "
        "companies, competitors, countries, curious, difference between, effects, evolved, exist, explain, find, "
        "history, industry, info, information, invented, known, landscape, latest, law, laws, looking for, options, "
        "origin, origins, overview, people, pros and cons, reading, recent, recommend, references, regulations, "
        "reliable, reputable, requirements, science, source, study, theory, typical, understand how, whether, "
        "who are, worldwide"
    ),
    "planning": (
        "0 day, 0 month, 0 week, agenda, booked, contingency, countdown, days, deadline, deadlines, event, fit, "
        "get ready, get there, goal, goals, holiday, in DATE, itinerary, juggle, launch, migration, months, move, "
        "moving, my day, my week, need to get, needs doing, next DATE, next month, next quarter, next week, "
        "next year, party, path, phase, prep, prepare, priorities, quarter, ready, roadmap, rollout, should we, "
        "sprint, sprints, stages, step by step, steps, tackle, tasks, this week, timeline, timetable, to happen, "
        "tomorrow, trip, vacation, want to, wedding, weekend, weeks, what to do, when to, within a year, workstream"
    ),
    "review": (
        "anything, are my, are there any, attached, before i, bugs, check, clear, code, commit, concerns, "
        "convincing, correct, design, diff, does my, does this, errors, feedback, flag, formatted, function, gaps, "
        "grammar, here is my, here's my, hold up, holds up, honest, i finished, i've finished, improve, improved, "
        "is my, is this, issues, logic, look at my, look at this, make sure, merge, missing, patch, pr, problems, "
        "properly, realistic, review, right, safe, schema, spec, spelling, suggestions, take a look, thoughts, tone, "
        "too, weak, wrong"
    ),
    "onboarding": (
        "access, account, around here, badge, basics, codebase, coming from, environment, essentials, familiar, "
        "first time, from scratch, hired, how do i, i begin, i start, i started, inherited, install, intern, "
        "intro to, jargon, joined, joining, joins, laptop, login, lost, my first, no clue, repo, set up, setup, "
        "should i know, start on DATE, started, starting DATE, switching from, teach me, the team, tour, "
        "transferred, tutorial, unfamiliar, walk me through, where do i, where to begin, where to start, who do i, "
        "who's who"
    ),
}

# Things that a task produces. "A letter" is yet to be written, while "my letter" is there to be reviewed.
WORKS: Mapping[str, str] = {
    "drafting": (
        "abstract, ad, agreement, announcement, apology, application, article, bio, blurb, caption, chapter, "
        "contract, copy, cv, description, draft, email, essay, eulogy, haiku, headline, intro, invitation, letter, "
        "listing, lyrics, manuscript, memo, message, newsletter, note, notice, outreach, page, paragraph, pitch, "
        "poem, policy, post, proposal, readme, reply, report, response, resume, script, slogan, song, speech, "
        "statement, story, tagline, template, toast, translation, tweet, vows"
    ),
    "planning": (
        "agenda, budget, calendar, checklist, curriculum, itinerary, plan, programme, roadmap, rota, routine, "
        "schedule, strategy, timeline, timetable"
    ),
}
