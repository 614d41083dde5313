// The prompts for enrolment and for detection. They match in style but differ in text, so neither is memorized.

export const ENROLMENT_PROMPTS = [
  "The morning train was nearly empty, so we took the seats beside the window.",
  "My neighbour grows beans and tomatoes in a narrow garden behind her house.",
  "Turn left at the old library and follow the river until you reach the bridge.",
  "We waited under a large umbrella while the rain moved slowly over the hills.",
  "Please remind me to buy bread and a dozen eggs on the way home tomorrow.",
  "The children built a wooden boat and painted it yellow with a blue sail.",
  "A long line of lorries stood on the road between the harbour and the town.",
  "Every winter my brother mends the roof of the cabin before the snow arrives.",
  "She found the missing keys in the pocket of a coat she had not worn for years.",
  "After dinner we usually walk around the lake and talk about the coming week.",
];

export const PASSAGE = [
  "The village market opens early, and the farmers arrive while it is still dark.",
  "They unload boxes of apples and arrange them in rows along the wooden tables.",
  "By nine the square is full of people who have come from all over the valley.",
  "A man with a grey dog sells warm rolls from a van beside the fountain.",
  "When the church bell rings at noon, the traders begin to fold away their stalls.",
  "An hour later only the pigeons remain, looking for crumbs between the stones.",
  "In the evening the lamps come on and the last bus leaves for the city.",
  "Then everything is quiet again until the same day of the following week.",
].join(" ");
