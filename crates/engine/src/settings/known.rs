//! The settings that have a default or a rule. The defaults are Spark's, but for the size of uploads.

use keyfold_types::TIME_ZONE_KEY;

use Rule::{Any, Choice, Flag, Integer, Only, Size, Zone};

pub(super) const ANSI: &str = "spark.sql.ansi.enabled";
pub(super) const BATCH_ROWS: &str = "spark.keyfold.batchRows";
pub(super) const CASE_SENSITIVE: &str = "spark.sql.caseSensitive";
pub(super) const CORRUPT_COLUMN: &str = "spark.sql.columnNameOfCorruptRecord";
pub(super) const EXECUTOR_MEMORY: &str = "spark.executor.memory";
pub(super) const JSON_SKIPS_NULLS: &str = "spark.sql.jsonGenerator.ignoreNullFields";
pub(super) const MAP_KEY_POLICY: &str = "spark.sql.mapKeyDedupPolicy";
pub(super) const MAX_RESULT_SIZE: &str = "spark.driver.maxResultSize";
pub(super) const PRECISION_LOSS: &str = "spark.sql.decimalOperations.allowPrecisionLoss";
pub(super) const TIME_PARSER: &str = "spark.sql.legacy.timeParserPolicy";

pub(super) struct Setting {
    key: &'static str,
    pub(super) default: Option<&'static str>,
    pub(super) rule: Rule,
}

#[derive(Clone, Copy)]
pub(super) enum Rule {
    Any,
    Flag,
    Integer,
    Size,
    Zone,
    /// All the values that Spark takes.
    Choice(&'static [&'static str]),
    /// Those of Spark's values that keyfold supports.
    Only(&'static [&'static str]),
}

pub(super) fn find(key: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.key == key)
}

pub(super) fn rule(key: &str) -> Rule {
    match find(key) {
        Some(setting) => setting.rule,
        // Each of these brings back an answer of an older Spark.
        None if key.starts_with("spark.sql.legacy.") => Only(&["false", "CORRECTED"]),
        None => Any,
    }
}

const fn setting(key: &'static str, default: &'static str, rule: Rule) -> Setting {
    Setting {
        key,
        default: Some(default),
        rule,
    }
}

const fn unset(key: &'static str, rule: Rule) -> Setting {
    Setting {
        key,
        default: None,
        rule,
    }
}

/// `EXCEPTION` gives the answers of `CORRECTED`, or none.
const NOT_LEGACY: Rule = Only(&["CORRECTED", "EXCEPTION"]);

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    // Honoured by the engine.
    setting(ANSI, "true", Flag),
    setting(CASE_SENSITIVE, "false", Flag),
    setting(CORRUPT_COLUMN, "_corrupt_record", Any),
    setting(JSON_SKIPS_NULLS, "true", Flag),
    setting(MAP_KEY_POLICY, "EXCEPTION", Choice(&["EXCEPTION", "LAST_WIN"])),
    setting(MAX_RESULT_SIZE, "1g", Size),
    setting(PRECISION_LOSS, "true", Flag),
    setting(TIME_PARSER, "CORRECTED", Choice(&["CORRECTED", "EXCEPTION", "LEGACY"])),
    setting("spark.sql.cteRecursionLevelLimit", "100", Integer),
    setting("spark.sql.cteRecursionRowLimit", "1000000", Integer),
    unset(BATCH_ROWS, Integer),
    unset(EXECUTOR_MEMORY, Size),
    unset(TIME_ZONE_KEY, Zone),
    setting("spark.sql.pivotMaxValues", "10000", Integer),
    setting("spark.sql.transposeMaxValues", "500", Integer),
    setting("spark.sql.sources.default", "parquet", Any),
    setting("spark.sql.sources.partitionOverwriteMode", "STATIC", Choice(&["STATIC", "DYNAMIC"])),
    // Passed to readers and writers as options.
    setting("spark.sql.csv.parser.columnPruning.enabled", "true", Flag),
    setting("spark.sql.files.ignoreCorruptFiles", "false", Flag),
    setting("spark.sql.files.ignoreMissingFiles", "false", Flag),
    setting("spark.sql.files.maxRecordsPerFile", "0", Integer),
    setting("spark.sql.parquet.compression.codec", "snappy", Any),
    setting("spark.sql.parquet.mergeSchema", "false", Flag),
    // Read by the client.
    setting("spark.sql.execution.arrow.maxRecordsPerBatch", "10000", Integer),
    setting("spark.sql.execution.arrow.pyspark.selfDestruct.enabled", "false", Flag),
    setting("spark.sql.execution.arrow.useLargeVarTypes", "false", Flag),
    setting("spark.sql.execution.pandas.convertToArrowArraySafely", "true", Flag),
    setting("spark.sql.execution.pandas.inferPandasDictAsMap", "false", Flag),
    setting("spark.sql.execution.pandas.structHandlingMode", "legacy", Any),
    setting("spark.sql.execution.pyspark.binaryAsBytes", "true", Flag),
    setting("spark.sql.execution.pythonUDF.arrow.enabled", "true", Flag),
    setting("spark.sql.execution.pythonUDTF.arrow.enabled", "true", Flag),
    setting("spark.sql.experimental.optimizer.pyTranspilers", "catalyst", Any),
    setting("spark.sql.experimental.optimizer.transpilePyUDFs", "false", Flag),
    setting("spark.sql.pyspark.inferNestedDictAsStruct.enabled", "false", Flag),
    setting("spark.sql.pyspark.jvmStacktrace.enabled", "false", Flag),
    setting("spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled", "false", Flag),
    setting("spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled", "false", Flag),
    setting("spark.sql.pyspark.plotting.max_rows", "1000", Integer),
    setting("spark.sql.pyspark.worker.logging.enabled", "false", Flag),
    setting("spark.sql.repl.eagerEval.enabled", "false", Flag),
    setting("spark.sql.repl.eagerEval.maxNumRows", "20", Integer),
    setting("spark.sql.repl.eagerEval.truncate", "20", Integer),
    setting("spark.sql.session.localRelationCacheThreshold", "1048576", Integer),
    setting("spark.sql.session.localRelationChunkSizeBytes", "16777216", Integer),
    setting("spark.sql.session.localRelationChunkSizeRows", "10000", Integer),
    setting("spark.sql.stackTracesInDataFrameContext", "1", Integer),
    setting("spark.sql.session.localRelationBatchOfChunksSizeBytes", "67108864", Integer),
    setting("spark.sql.session.localRelationSizeLimit", "9223372036854775807", Integer),
    setting("spark.sql.connect.serverStacktrace.enabled", "false", Flag),
    setting("spark.sql.execution.arrow.pyspark.enabled", "true", Flag),
    setting("spark.sql.execution.arrow.pyspark.fallback.enabled", "true", Flag),
    setting("spark.connect.session.planCompression.defaultAlgorithm", "ZSTD", Any),
    setting("spark.connect.session.planCompression.threshold", "10485760", Integer),
    unset("spark.sql.pyspark.udf.profiler", Only(&[])),
    // They tune Spark, and jobs read them.
    setting("spark.sql.adaptive.enabled", "true", Flag),
    setting("spark.sql.adaptive.coalescePartitions.enabled", "true", Flag),
    setting("spark.sql.adaptive.skewJoin.enabled", "true", Flag),
    setting("spark.sql.autoBroadcastJoinThreshold", "10MB", Any),
    setting("spark.sql.files.maxPartitionBytes", "128MB", Any),
    setting("spark.sql.parquet.filterPushdown", "true", Flag),
    setting("spark.sql.shuffle.partitions", "200", Integer),
    setting("spark.sql.broadcastTimeout", "300", Any),
    setting("spark.sql.catalogImplementation", "in-memory", Any),
    setting("spark.app.name", "keyfold", Any),
    setting("spark.master", "local[*]", Any),
    // They change answers, and keyfold gives only some of those.
    setting("spark.sql.ansi.doubleQuotedIdentifiers", "false", Only(&["false"])),
    setting("spark.sql.charAsVarchar", "false", Only(&["false"])),
    setting("spark.sql.chunkBase64String.enabled", "true", Only(&["true"])),
    setting("spark.sql.function.concatBinaryAsString", "false", Only(&["false"])),
    setting("spark.sql.function.eltOutputAsString", "false", Only(&["false"])),
    setting("spark.sql.globalTempDatabase", "global_temp", Only(&["global_temp"])),
    setting("spark.sql.groupByAliases", "true", Only(&["true"])),
    setting("spark.sql.groupByOrdinal", "true", Only(&["true"])),
    setting("spark.sql.icu.caseMappings.enabled", "true", Only(&["true"])),
    setting("spark.sql.json.enablePartialResults", "true", Only(&["true"])),
    setting("spark.sql.lateralColumnAlias.enableImplicitResolution", "true", Only(&["true"])),
    setting("spark.sql.legacy.execution.pandas.groupedMap.assignColumnsByName", "true", Only(&["true"])),
    setting("spark.sql.legacy.followThreeValuedLogicInArrayExists", "true", Only(&["true"])),
    setting("spark.sql.legacy.histogramNumericPropagateInputType", "true", Only(&["true"])),
    setting("spark.sql.legacy.literal.pickMinimumPrecision", "true", Only(&["true"])),
    setting("spark.sql.legacy.sizeOfNull", "true", Only(&["true"])),
    setting("spark.sql.orderByOrdinal", "true", Only(&["true"])),
    setting("spark.sql.parquet.binaryAsString", "false", Only(&["false"])),
    setting("spark.sql.parquet.fieldId.read.enabled", "false", Only(&["false"])),
    setting("spark.sql.parquet.inferTimestampNTZ.enabled", "true", Only(&["true"])),
    setting("spark.sql.parquet.int96AsTimestamp", "true", Only(&["true"])),
    setting("spark.sql.parquet.int96TimestampConversion", "false", Only(&["false"])),
    setting("spark.sql.parquet.writeLegacyFormat", "false", Only(&["false"])),
    setting("spark.sql.parser.escapedStringLiterals", "false", Only(&["false"])),
    setting("spark.sql.parser.quotedRegexColumnNames", "false", Only(&["false"])),
    setting("spark.sql.preserveCharVarcharTypeInfo", "false", Only(&["false"])),
    setting("spark.sql.retainGroupColumns", "true", Only(&["true"])),
    setting("spark.sql.sources.partitionColumnTypeInference.enabled", "true", Only(&["true"])),
    setting("spark.sql.stableDerivedColumnAlias.enabled", "false", Only(&["false"])),
    setting("spark.sql.timeType.enabled", "false", Only(&["false"])),
    setting("spark.sql.timestampNanosTypes.enabled", "false", Only(&["false"])),
    setting("spark.sql.timestampType", "TIMESTAMP_LTZ", Only(&["TIMESTAMP_LTZ"])),
    setting("spark.sql.legacy.ctePrecedencePolicy", "CORRECTED", NOT_LEGACY),
    setting("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED", NOT_LEGACY),
    setting("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED", NOT_LEGACY),
    setting("spark.sql.parquet.int96RebaseModeInRead", "CORRECTED", NOT_LEGACY),
    setting("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED", NOT_LEGACY),
    setting("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS", Only(&["TIMESTAMP_MICROS", "INT96"])),
    unset("spark.sql.binaryOutputStyle", Only(&["HEX_DISCRETE"])),
    unset("spark.sql.extensions", Only(&[])),
];
