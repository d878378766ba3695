"""What each default context sounds like: example messages for the embedding model, and telling words.

The examples say little about any subject, because the model weighs a message's subject above its intent.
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
)

# Per context: words that ask for the task, then words that merely tend to come with it.
CUES: Mapping[str, tuple[str, str]] = {
    "analysis": (
        r"analy[sz]\w+|correlat\w+|regression|calculate|compute|crunch|plot|root cause|breakdown|break down|interpret"
        r"|statistical\w*|outliers?|anomal\w+|forecast|pivot|variance|diagnose",
        r"data(?:set)?|numbers|figures|trends?|patterns?|metrics|csv|spreadsheet|average|median|percent\w*|rates?"
        r"|results|spiked?|dropped|fell|jumped|driving|logs|chart|stats|ratio|margins?",
    ),
    "drafting": (
        r"write|compose|(?<!my )(?<!this )(?<!the )(?<!our )draft|rewrite|reword|rephrase|ghostwrite|word (?:an?|this|it)"
        r"|(?:reply|respond) to",
        r"e-?mail|letter|post|speech|toast|poem|story|caption|message|note|announcement|blurb|bio|copy|newsletter"
        r"|tagline|paragraphs?|script|tweet|wording|description|invitation",
    ),
    "research": (
        r"research|look(?:ing)? (?:up|into)|find (?:out|me)|sources|literature|papers|studies|evidence|citations?"
        r"|state of the art|history of|known about|search for|tell me about",
        r"find|latest|experts?|alternatives|options|overview|background|market|competitors|articles|exists?|origins?"
        r"|pros and cons|out there|consensus|laws?|regulations?|difference between",
    ),
    "planning": (
        r"(?<!my )(?<!this )(?<!our )plan|planning|schedule|roadmap|itinerary|timeline|prioriti[sz]e|organi[sz]e"
        r"|map out|milestones|agenda|(?:what|which) order",
        r"next (?:week|month|quarter|year)|deadlines?|sprint|goals?|steps|checklist|to-?do|prepare|strategy|budget"
        r"|weeks|trip|tasks|priorities|phases?|routine|calendar",
    ),
    "review": (
        r"(?<!literature )review|proof-?read|critique|feedback on|look (?:it |this )?over|(?:double|sanity)[- ]check"
        r"|check (?:my|this|these|over|it|our)|audit|poke holes|second (?:opinion|pair)|(?:grade|rate|roast) (?:my|this)"
        r"|pull request|typos",
        r"check|feedback|mistakes?|errors|bugs|wrong|flag|honest|pr|diff|merge|i wrote|i've written|my draft|improved?"
        r"|correct|miss(?:ed|ing)?|weak\w*|before i|take a look|thoughts",
    ),
    "onboarding": (
        r"onboard\w*|new (?:here|to|hire|joiner|starter)|i'?m new|just (?:joined|started|signed up|installed)"
        r"|first (?:day|week)|get(?:ting)? (?:me )?(?:started|set up)|up to speed|never used|show me around|the ropes"
        r"|where (?:do|should) i (?:even )?(?:start|begin)",
        r"beginner|newbie|basics|first time|set ?up|install|walk me through|tour|access|joined|joining|orient\w*"
        r"|inherited|ramp\w* up|around here",
    ),
}
