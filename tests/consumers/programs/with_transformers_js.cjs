// Answers a list of jobs on standard input with transformers.js.
const { readFileSync } = require("node:fs");
const { AutoModelForSequenceClassification, AutoTokenizer, env, pipeline } = require("@huggingface/transformers");

env.allowRemoteModels = false;
env.useFSCache = false;

async function answer({ folder, texts, pairs }) {
  if (pairs) {
    const tokenizer = await AutoTokenizer.from_pretrained(folder);
    const model = await AutoModelForSequenceClassification.from_pretrained(folder);
    const { logits } = await model(tokenizer(texts, { text_pair: pairs, padding: true, truncation: true }));
    return { logits: logits.tolist() };
  }
  const extract = await pipeline("feature-extraction", folder);
  return { embedding: (await extract(texts, { pooling: "mean" })).tolist() };
}

async function main() {
  const answers = [];
  for (const job of JSON.parse(readFileSync(0, "utf8"))) answers.push(await answer(job));
  console.log(JSON.stringify(answers));
}

main();
