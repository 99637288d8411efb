//! `--source`, `--query` and `--row-id`.

use arrow::{array::*, compute::take_record_batch, datatypes::DataType};
use serde_json::json;

use crate::support::*;

const JOIN: &str = "--source p=predictions --source o=outcomes.parquet --query 'SELECT * FROM p JOIN o USING (id)'";

fn picked(rows: &RecordBatch, positions: impl Iterator<Item = usize>) -> RecordBatch {
    take_record_batch(rows, &UInt32Array::from_iter_values(positions.map(|row| row as u32))).unwrap()
}

/// The same clicks as one table, and as predictions in two files with their outcomes in another order.
fn logged_apart(count: usize) -> Sandbox {
    let (sandbox, logs) = (Sandbox::new(), clicks(count, 1));
    let predictions = logs.project(&[0, 1, 2, 3]).unwrap();
    sandbox.parquet("joined.parquet", &logs);
    sandbox.parquet("predictions/a.parquet", &predictions.slice(0, count / 3));
    sandbox.parquet("predictions/b.parquet", &predictions.slice(count / 3, count - count / 3));
    sandbox.parquet("outcomes.parquet", &picked(&logs.project(&[0, 4]).unwrap(), (0..count).rev()));
    sandbox
}

fn fitted(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.ok(&format!("fit {flags} {CLICKS} --model model.json"));
    sandbox.text("model.json")
}

/// The query's rows as lines of CSV, without the `calibrated` of a model that needs no column.
fn rows_of(sandbox: &Sandbox, sources: &str, query: &str) -> Vec<String> {
    sandbox.write("one.csv", "p,y\n0.5,1\n0.5,0\n");
    sandbox.model("one.csv", "--label y --prediction p");
    let query = shlex::try_quote(query).unwrap();
    sandbox
        .ok(&format!("apply {sources} --query {query} --model model.json --prediction 0.5 --output o.csv --overwrite"));
    sandbox.text("o.csv").lines().map(|line| line.rsplit_once(',').unwrap().0.to_owned()).collect()
}

#[test]
fn with_a_row_id_a_model_is_the_same_however_its_rows_are_stored() {
    let (sandbox, logs) = (logged_apart(9000).in_passes(), clicks(9000, 1));
    let expected = fitted(&sandbox, "--input joined.parquet --row-id id");
    assert_ne!(fitted(&sandbox, "--input joined.parquet"), expected);
    assert_ne!(fitted(&sandbox, "--input joined.parquet --row-id id --seed 1"), expected);
    sandbox.write("reversed.csv", to_csv(&picked(&logs, (0..9000).rev()), b','));
    sandbox.parquet("text.parquet", &retyped(&logs, "id", DataType::Utf8));
    sandbox.parquet("float.parquet", &retyped(&logs, "id", DataType::Float64));
    for input in [JOIN, "--input reversed.csv", "--input text.parquet", "--input float.parquet"] {
        assert_eq!(fitted(&sandbox, &format!("{input} --row-id id")), expected, "{input}");
    }
    let repeated = |input: &str| fitted(&sandbox, &format!("--input {input} --row-id 'id % 4000'"));
    assert_eq!(repeated("joined.parquet"), repeated("reversed.csv"));
    let null = format!("fit --input joined.parquet --row-id 'nullif(id, 4)' {CLICKS} --model model.json");
    sandbox.run(&null).fails(2, &["row 5", "--row-id", "null"]);
}

#[test]
fn a_shuffled_join_is_computed_once_and_gives_one_model_for_any_threads_and_workers() {
    const ROWS: u64 = 560_000;
    let sandbox = logged_apart(ROWS as usize).in_passes();
    let plan = sandbox.run(&format!("fit {JOIN} {CLICKS} --model model.json --explain")).stdout;
    assert!(plan.contains("HashJoinExec: mode=Partitioned") && plan.contains("ShuffleExec"), "{plan}");
    let expected = fitted(&sandbox, "--input joined.parquet --row-id id");
    assert_eq!(fitted(&sandbox, &format!("{JOIN} --row-id id --memory-limit 200M")), expected);

    let alone = fitted(&sandbox, &format!("{JOIN} --threads 2"));
    let workers = [Worker::start(&sandbox, ""), Worker::start(&sandbox, "")];
    let summary = sandbox
        .ok(&format!("fit {JOIN} {CLICKS} --model model.json --workers {},{}", workers[0].address, workers[1].address));
    assert_eq!(sandbox.text("model.json"), alone);
    let join = json!({"inputs": [ROWS, ROWS], "rows": ROWS});
    assert_eq!(summary["query"], json!({"rows": ROWS, "joins": [join], "reproducible": true, "notes": []}));
    // Each worker reads both sources once, and then its own parts of the result.
    assert_eq!(workers.iter().map(|worker| worker.metric("rows_read_total")).sum::<u64>(), 5 * ROWS);

    let proxy = Proxy::start(Some(workers[0].address));
    proxy.plan("sum:", 0, 1, Fault::Pause);
    let line = format!("fit {JOIN} {CLICKS} --model again.json --workers {},{}", proxy.address, workers[1].address);
    let coordinator = Process::start(sandbox.command(&line));
    proxy.wait_until_fired();
    let [lost, _kept] = workers;
    lost.process.kill();
    proxy.resume();
    assert_eq!(coordinator.finish().status, Some(0));
    assert_eq!(sandbox.text("again.json"), alone);
}

#[test]
fn plans_of_many_partitions_give_the_rows_that_sql_defines() {
    let sandbox = Sandbox::new();
    sandbox.write("big.parquet", to_parquet(&table([("n", wholes(0..600_000))]), 300_000));
    sandbox.write("small.csv", "n,name\n1,one\n599999,last\n-5,none\n");
    let rows =
        |query: &str| rows_of(&sandbox, "--source big=big.parquet --source small=small.csv", query)[1..].join(" ");
    for (query, expected) in [
        ("SELECT name, b.n FROM small s LEFT JOIN big b ON s.n = b.n ORDER BY name", "last,599999 none, one,1"),
        (
            "SELECT name, count(b.n) c FROM small s LEFT JOIN big b ON b.n < s.n GROUP BY 1 ORDER BY 1",
            "last,599999 none,0 one,1",
        ),
        ("SELECT name FROM small WHERE n NOT IN (SELECT n FROM big)", "none"),
        ("SELECT n % 2 k, sum(n) total FROM big GROUP BY 1 ORDER BY 1", "0,89999700000 1,90000000000"),
        ("SELECT n FROM big WHERE n > (SELECT max(n) - 2 FROM big) ORDER BY n DESC;", "599999 599998"),
        ("SELECT count(*) c FROM (SELECT n FROM big UNION ALL SELECT n FROM small)", "600003"),
        (
            "SELECT n FROM big QUALIFY row_number() OVER (PARTITION BY n % 2 ORDER BY n DESC) = 1 ORDER BY n",
            "599998 599999",
        ),
        ("SELECT n FROM big ORDER BY n % 300000, n LIMIT 2 OFFSET 1", "300000 1"),
    ] {
        assert_eq!(rows(query), expected, "{query}");
    }
}

#[test]
fn a_query_follows_the_rules_of_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "ID,Clicks,views,x\n1,1,4,NaN\n2,3,4,1.5\n");
    sandbox.write("days/day=1/b.jsonl", "{\"id\": 1, \"Meta\": {\"Tags\": [{\"Name\": \"new\"}]}}\n");
    let rows = |query: &str| rows_of(&sandbox, "--source A=a.csv --source b=days", query);
    assert_eq!(
        rows("select id, CLICKS / \"Views\" AS Rate, x > 0 AS up from a"),
        ["ID,Rate,up", "1,0.25,", "2,0.75,true"]
    );
    let joined = rows("SELECT a.id, B.Id, day, b.meta.tags[1].name tag FROM a JOIN b ON a.id = b.id");
    assert_eq!(joined, ["a.ID,b.ID,day,tag", "1,1,1,new"]);
    let later = rows("SELECT DATE '2025-03-01' + INTERVAL '12 hours' noon, DATE '2025-03-01' - INTERVAL '1 day' eve");
    assert_eq!(later[1], "2025-03-01T12:00:00,2025-02-28");
}

#[test]
fn the_summary_says_what_a_join_did_and_what_depends_on_chance() {
    let sandbox = logged_apart(3000);
    let audit =
        |query: &str| format!("audit --source p=predictions --source o=outcomes.parquet --query '{query}' {CLICKS}");
    for (query, words, reproducible) in [
        ("SELECT * FROM p JOIN (SELECT * FROM o WHERE y = 1) USING (id)", "lost", true),
        (
            "SELECT * FROM p JOIN (SELECT * FROM o UNION ALL SELECT * FROM o) USING (id)",
            "gave 6000, so it multiplied",
            true,
        ),
        ("SELECT * FROM (SELECT id % 2900 id, y FROM o WHERE id < 2990) JOIN p USING (id)", "multiplied", true),
        ("SELECT p.*, o.y IS NULL AS y FROM p LEFT JOIN o ON p.id = o.id + 5000", "no row found a match", true),
        ("SELECT * FROM p JOIN o USING (id) LIMIT 2000", "LIMIT", false),
        ("SELECT * FROM p JOIN o USING (id) WHERE random() < 0.9", "random()", false),
        ("SELECT shop, age, avg(p) p, max(y) y FROM p JOIN o USING (id) GROUP BY 1, 2", "avg() of floats", false),
    ] {
        assert_eq!(sandbox.ok(&audit(query))["query"]["reproducible"], reproducible, "{query}");
        let text = sandbox.run(&audit(query)).stdout;
        assert!(text.contains(words), "{query}: {text}");
    }
    let kept = sandbox.ok(&audit("SELECT * FROM p LEFT JOIN (SELECT * FROM o WHERE id < 1000) USING (id)"));
    assert_eq!((&kept["query"]["notes"], &kept["rows"]["missing"]), (&json!([]), &json!(2000)));
}

#[test]
fn a_query_reads_its_sources_and_does_nothing_else() {
    let sandbox = logged_apart(30);
    let before = sandbox.files("");
    let chain = vec!["SELECT * FROM p"; 200].join(" UNION ALL ");
    for (query, words) in [
        ("COPY p TO 'out.csv'", "Expected"),
        ("CREATE EXTERNAL TABLE t STORED AS PARQUET LOCATION 'joined.parquet'", "Expected"),
        ("SELECT * FROM p; DROP TABLE p", "Expected"),
        ("SELECT * INTO t FROM p", "not supported"),
        ("WITH t AS (SELECT 1) INSERT INTO p SELECT * FROM p", "--query"),
        ("SELECT * FROM 'joined.parquet'", "not found"),
        ("SELECT * FROM read_parquet('joined.parquet')", "not found"),
        ("SELECT shops FROM p", "shop"),
        ("SELECT * FROM p JOIN o ON p.id = o.id + 100", "no rows"),
        (&chain, "100 times"),
    ] {
        let query = shlex::try_quote(query).unwrap();
        let line =
            format!("fit --source p=predictions --source o=outcomes.parquet --query {query} {CLICKS} --model m.json");
        sandbox.run(&line).fails(2, &["--query", words]);
    }
    assert_eq!(sandbox.files(""), before);
    sandbox.run(&format!("fit {JOIN} {CLICKS} --model outcomes.parquet")).fails(2, &["would replace"]);
    sandbox.run(&format!("fit {JOIN} --input joined.parquet {CLICKS} --model m.json")).fails(2, &["not both"]);
}

#[test]
fn of_input_and_query_the_more_specific_wins() {
    let mut sandbox = logged_apart(3000);
    let query = "query = 'SELECT * FROM j WHERE id < 1000'\nsource = { j = 'joined.parquet' }\n";
    sandbox.write("query.toml", format!("input = 'joined.parquet'\n[audit]\n{query}"));
    sandbox.write("input.toml", format!("{query}[audit]\ninput = 'joined.parquet'\n"));
    let read = |sandbox: &Sandbox, flags: &str| sandbox.ok(&format!("audit {CLICKS} {flags}"))["rows"]["read"].clone();
    assert_eq!(read(&sandbox, "--config query.toml"), 1000);
    assert_eq!(read(&sandbox, "--config input.toml"), 3000);
    assert_eq!(read(&sandbox, "--config query.toml --input joined.parquet"), 3000);
    sandbox.set("LEVELSET_INPUT", "joined.parquet");
    assert_eq!(read(&sandbox, "--config query.toml"), 3000);
    assert_eq!(read(&sandbox, "--config query.toml --query 'SELECT * FROM j WHERE id < 500'"), 500);
}

#[test]
fn every_command_takes_a_query() {
    let sandbox = logged_apart(3000);
    fitted(&sandbox, "--input joined.parquet");
    for command in [
        "apply --model model.json --output out",
        "audit --model model.json --report page.html",
        "compare --model model.json",
        "explain --model model.json",
        "prevalence --model model.json",
        "monitor --model model.json --time 'id % 30'",
        "conformal --label age --prediction p --model intervals.json",
        "online --order-by id --label y --prediction p --output online",
    ] {
        let summary = sandbox.ok(&format!("{command} {JOIN} --where 'id >= 600'"));
        assert_eq!([&summary["query"]["rows"], &summary["rows"]["read"]], [3000, 2400], "{command}");
    }
}

#[test]
fn the_key_of_using_is_that_of_the_rows_that_a_join_keeps() {
    let sandbox = Sandbox::new();
    sandbox.write("p.csv", "id,x\n1,a\n2,b\n");
    sandbox.write("y.csv", "id,y\n2,c\n3,d\n");
    sandbox.write("c.csv", "id,y,z\n1,e,f\n3,d,g\n");
    for (query, expected) in [
        ("SELECT * FROM p LEFT JOIN o USING (id) ORDER BY id", "id,x,y 1,a, 2,b,c"),
        ("SELECT * FROM o NATURAL LEFT JOIN p ORDER BY id", "id,y,x 2,c,b 3,d,"),
        ("SELECT id, x FROM o RIGHT JOIN p USING (ID) ORDER BY 1", "id,x 1,a 2,b"),
        ("SELECT * FROM p FULL JOIN o USING (id) WHERE id <> 2 ORDER BY id DESC", "id,x,y 3,,d 1,a,"),
        ("SELECT x, o.id IS NULL AS lost FROM p LEFT JOIN o USING (id) ORDER BY id", "x,lost a,true b,false"),
        ("SELECT id, z FROM p FULL JOIN o USING (id) JOIN c USING (id) ORDER BY id", "id,z 1,f 3,g"),
        ("SELECT * EXCLUDE (x) REPLACE (id * 10 AS y) FROM p JOIN o USING (id) WHERE id > 1", "id,y 2,20"),
        ("SELECT * FROM o NATURAL JOIN c", "id,y,z 3,d,g"),
        ("SELECT * FROM p LEFT ANTI JOIN o USING (id)", "id,x 1,a"),
        ("SELECT j.id FROM (o RIGHT JOIN p USING (id)) j ORDER BY 1", "id 1 2"),
        (
            "WITH j AS (SELECT * FROM p FULL JOIN o USING (id) WHERE id > 1) \
             SELECT id, count(z) n FROM j LEFT JOIN (SELECT * FROM c UNION ALL SELECT * FROM c) USING (id) GROUP BY id ORDER BY id",
            "id,n 2,0 3,2",
        ),
    ] {
        let rows = rows_of(&sandbox, "--source p=p.csv --source o=y.csv --source c=c.csv", query);
        assert_eq!(rows.join(" "), expected, "{query}");
    }
}

#[test]
fn what_is_odd_about_a_sources_column_matters_only_where_it_is_used() {
    let sandbox = Sandbox::new();
    let row = |row: usize| {
        let stray = if row == 7 { "unknown".to_owned() } else { row.to_string() };
        format!("0.5,{},{stray},\"1,{row:03}\",x\n", row % 2)
    };
    sandbox.write("t.csv", format!("p,y,stray,thousands,shop\n{}", (0..300).map(row).collect::<String>()));
    let fit = |query: &str, flags: &str| {
        sandbox.run(&format!("fit --source t=t.csv --query '{query}' --label y --prediction p --model m.json {flags}"))
    };
    fit("SELECT * FROM t", "--by shop").fails(0, &[]);
    fit("SELECT * FROM t", "--by thousands --categorical thousands").fails(0, &[]);
    fit("SELECT * FROM t", "--by thousands").fails(2, &["thousands separators"]);
    fit("SELECT * FROM t WHERE thousands > 5", "").fails(2, &["--query", "thousands separators"]);
    fit("SELECT p, y, stray AS amount FROM (SELECT * FROM t) u", "--by amount")
        .fails(2, &["`unknown` is not a number"]);
}
