process TRIM {
    input:
    path reads

    output:
    path "${reads.simpleName}.trimmed"

    script:
    """
    tr -d N <${reads} | awk 'length >= 4' >${reads.simpleName}.trimmed
    """
}

process COUNT {
    input:
    path reads

    output:
    path "${reads.simpleName}.count"

    script:
    """
    fold -w1 ${reads} >bases
    echo ${reads.simpleName}: \$(grep -c '[GC]' bases) of \$(wc -l <bases) bases are G or C >${reads.simpleName}.count
    """
}

process REPORT {
    publishDir '.', mode: 'copy'

    input:
    path counts

    output:
    path 'report.txt'

    script:
    """
    sort ${counts} >report.txt
    """
}

workflow {
    TRIM(channel.fromPath('samples/*.txt'))
    COUNT(TRIM.out)
    REPORT(COUNT.out.collect())
}
